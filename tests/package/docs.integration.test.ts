import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { Child, ROOT } from '../node/process';
import { blocksOf, pages } from './blocks';

const blocks = pages.flatMap(blocksOf);
let folder;

beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), 'rx-drain-docs-'));
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'), 'junction');
  for (const { name, code } of blocks) writeFileSync(join(folder, `${name}.mts`), code);
  for (const { file, code } of blocks) if (file) writeFileSync(join(folder, file), code);
  const tsconfig = {
    extends: join(ROOT, 'tsconfig.json'),
    compilerOptions: {
      rootDir: '/',
      module: 'preserve',
      types: ['node', 'jest'],
      declaration: false,
      experimentalDecorators: true,
      noUncheckedIndexedAccess: false,
    },
    include: ['*.mts', join(ROOT, 'src'), join(ROOT, 'examples')],
    exclude: [join(ROOT, 'examples/angular')],
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(tsconfig));
});
afterAll(() => rmSync(folder, { recursive: true }));

test('the code in the docs, and the examples, compile', async () => {
  const tsc = new Child([require.resolve('typescript/bin/tsc'), '--noEmit'], { cwd: folder });
  expect(await tsc.ended).toMatchObject({ code: 0, stdout: '' });
}, 300_000);

test.each(blocks.filter(({ runs }) => runs))('$name runs', async ({ name, output, exitCode }) => {
  const outfile = join(folder, `${name}.mjs`);
  buildSync({
    entryPoints: [join(folder, `${name}.mts`)],
    outfile,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'node20',
    banner: {
      js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
    },
  });
  const expected = { code: exitCode, ...(output !== undefined && { stdout: output }) };
  expect(await new Child([outfile], { cwd: folder }).ended).toMatchObject(expected);
});
