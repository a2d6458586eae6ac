import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

const ROOT = join(__dirname, '../..');
const pathOf = (name) => join(__dirname, `fixtures/${name}.ts`);
const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
const files = ['released-types', 'inferred-types', 'stored-types', 'mistakes'].map(pathOf);
const program = ts.createProgram(files, { ...options, rootDir: ROOT, noEmit: true });

const errorsIn = (name) =>
  ts
    .getPreEmitDiagnostics(program, program.getSourceFile(pathOf(name)))
    .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));

test.each(['released-types', 'inferred-types', 'stored-types'])('%s compiles', (name) => {
  expect(errorsIn(name)).toEqual([]);
});

test('the compiler names the real mistake', () => {
  const expected = readFileSync(pathOf('mistakes'), 'utf8').match(/(?<=^\/\/ ).*/gm);
  expect(errorsIn('mistakes')).toEqual(expected.map((text) => expect.stringContaining(text)));
});
