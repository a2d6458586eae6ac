import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { buildSync, transformSync } from 'esbuild';
import ts from 'typescript';
import { Child, ROOT } from '../node/process';
import { blocksOf, read } from './blocks';
import { brokenLinksOf, linkingPages } from './links';

export const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: 'pipe' });

const ENTRIES = Object.keys(JSON.parse(read('package.json')).exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => `rx-drain${path.slice(1)}`);
const CANNOT_FIND_MODULE = 2307;

/** The errors in these files and in the package's declarations, whose optional peers are absent. */
function typeErrorsOf(app, files, compilerOptions) {
  const { options } = ts.convertCompilerOptionsFromJson(compilerOptions, app);
  const program = ts.createProgram(
    files.map((file) => join(app, file)),
    options,
  );
  return program
    .getSourceFiles()
    .filter(({ fileName }) => fileName.includes(basename(app)))
    .flatMap((file) => program.getSemanticDiagnostics(file))
    .filter(({ code, file }) => code !== CANNOT_FIND_MODULE || !file.isDeclarationFile)
    .map(
      ({ file, messageText }) =>
        `${file.fileName}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`,
    );
}

/**
 * Tests the package as a user gets it: installed outside the checkout, with only rxjs beside it.
 *
 * @param prepare - Given an empty folder, returns the arguments for `npm install`.
 */
export function testAsConsumer(prepare) {
  let top, app;
  const write = (file, text) => writeFileSync(join(app, file), text);
  const node = (...args) => new Child(args, { cwd: app }).ended;
  const example = blocksOf('README.md')[0].code;

  beforeAll(() => {
    top = mkdtempSync(join(tmpdir(), 'rx-drain-package-'));
    app = mkdtempSync(join(top, 'app-'));
    write('package.json', '{}');
    run(app, 'npm', 'install', '--legacy-peer-deps', ...prepare(top));
    symlinkSync(join(ROOT, 'node_modules/rxjs'), join(app, 'node_modules/rxjs'), 'junction');
  }, 900_000);
  afterAll(() => rmSync(top, { recursive: true }));

  test('it brings no other package than tinyqueue and uuid', () => {
    const names = readdirSync(join(app, 'node_modules')).filter((name) => !name.startsWith('.'));
    expect(names).toEqual(['rx-drain', 'rxjs', 'tinyqueue', 'uuid']);
  });

  test.each([
    ['esm', 'example.mjs'],
    ['cjs', 'example.cjs'],
  ])("the README's example runs as %s", async (format, file) => {
    write(file, transformSync(example, { loader: 'ts', format }).code);
    expect(await node(file)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/saved 100\n$/),
    });
  });

  test("the README's example compiles and runs under a consumer's ts-jest", async () => {
    // The example would end Jest's process, so the test takes the place of runJob.
    const body = example.replace(/^import . runJob .*\n/m, '');
    const check = `
      import { Shutdown } from 'rx-drain';
      import type { Observable } from 'rxjs';
      function runJob(main: (shutdown: Shutdown) => Observable<unknown>) {
        test('drains', async () => {
          const shutdown = new Shutdown();
          void shutdown.spawn('main', () => main(shutdown), { main: true });
          expect(await shutdown.done).toMatchObject({ ok: true, totals: { completed: 100 } });
        }, 60_000);
      }`;
    const compilerOptions = {
      strict: true,
      exactOptionalPropertyTypes: true,
      // ts-jest would check only the test's own file, so it leaves the types to `typeErrorsOf`.
      isolatedModules: true,
      target: 'es2022',
      module: 'commonjs',
      types: ['jest'],
      typeRoots: [join(ROOT, 'node_modules/@types')],
    };
    write('example.test.ts', `${body}\n${check}`);
    write('tsconfig.json', JSON.stringify({ compilerOptions }));
    write('entries.ts', ENTRIES.map((entry) => `import {} from '${entry}';`).join('\n'));
    expect(typeErrorsOf(app, ['example.test.ts', 'entries.ts'], compilerOptions)).toEqual([]);
    write(
      'jest.config.json',
      JSON.stringify({ transform: { '\\.ts$': require.resolve('ts-jest') } }),
    );
    expect(await node(require.resolve('jest/bin/jest'))).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/1 passed/),
    });
  }, 180_000);

  test('import and require give one copy, and entries without a driver load with rxjs alone', async () => {
    write(
      'copies.mjs',
      `import { createRequire } from 'node:module';
       for (const entry of ['rx-drain', 'rx-drain/node', 'rx-drain/testing', 'rx-drain/sqlite']) {
         const [imported, required] = [await import(entry), createRequire(import.meta.url)(entry)];
         console.log(Object.keys(required).every((name) => imported[name] === required[name]));
       }`,
    );
    expect(await node('copies.mjs')).toMatchObject({ code: 0, stdout: 'true\n'.repeat(4) });
  });

  test('its pages are in it, and so is all that they link to', () => {
    const root = join(app, 'node_modules/rx-drain');
    expect(linkingPages.flatMap((page) => brokenLinksOf(root, page))).toEqual([]);
  });

  test('its examples come without lock files and build output', () => {
    const files = readdirSync(join(app, 'node_modules/rx-drain/examples'), { recursive: true });
    const unwanted = /package-lock|node_modules|\bdist\b|\.angular|\.tgz$/;
    expect(files.filter((file) => unwanted.test(file))).toEqual([]);
  });

  test('the command runs', () => {
    expect(run(app, join(app, 'node_modules/.bin/rx-drain'), '--help')).toMatch(/rx-drain top/);
  });

  describe('a browser bundle', () => {
    const bundle = (contents) =>
      buildSync({
        stdin: { contents, resolveDir: app },
        bundle: true,
        minify: true,
        write: false,
        format: 'esm',
        platform: 'browser',
        external: ['rxjs', '@angular/*'],
      }).outputFiles[0].text;

    test('imports nothing of Node', () => {
      const code = bundle("export * from 'rx-drain'; export * from 'rx-drain/angular';");
      const imported = new Set([...code.matchAll(/from"([^"]+)"/g)].map(([, name]) => name));
      expect([...imported].filter((name) => !name.startsWith('@angular/'))).toEqual(['rxjs']);
      expect(code).not.toMatch(/\b(process\.|require\(|Buffer\.)/);
    });

    test('leaves out what is not used', () => {
      const code = bundle("export { pull, boundedConcatMap } from 'rx-drain';");
      const everything = bundle("export * from 'rx-drain';");
      for (const unused of ['maxWaiting', 'phaseLimitsMs', 'boundedBatchMap"', 'NOT OK']) {
        expect([unused, everything.includes(unused), code.includes(unused)]).toEqual([
          unused,
          true,
          false,
        ]);
      }
      expect(gzipSync(code).length).toBeLessThan(gzipSync(everything).length * 0.65);
    });
  });
}
