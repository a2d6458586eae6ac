import { join } from 'node:path';
import ts from 'typescript';

const ROOT = join(__dirname, '../..');

test("the kit's types fit each lane, and the function that runJob takes", () => {
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const file = join(__dirname, 'fixtures/marble-types.ts');
  const program = ts.createProgram([file], { ...options, rootDir: ROOT, noEmit: true });
  const errors = ts.getPreEmitDiagnostics(program, program.getSourceFile(file));
  expect(
    errors.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n')),
  ).toEqual([]);
});
