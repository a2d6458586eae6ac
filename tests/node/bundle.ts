import { afterAll, beforeAll } from '@jest/globals';
import { buildSync } from 'esbuild';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child, ROOT } from './process.js';

/** Bundles a program once for a test file, which makes each start several times quicker than tsx. */
export function bundled(file: string, external: string[] = []) {
  const isModule = file.endsWith('.mts');
  let folder: string;
  const outfile = () => join(folder, isModule ? 'main.mjs' : 'main.cjs');
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), 'rx-drain-'));
    buildSync({
      entryPoints: [join(ROOT, file)],
      outfile: outfile(),
      format: isModule ? 'esm' : 'cjs',
      tsconfig: join(ROOT, 'tsconfig.json'),
      platform: 'node',
      bundle: true,
      external,
      minify: true,
      keepNames: true,
      lineLimit: 200,
    });
  });
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  const env = { NODE_PATH: join(ROOT, 'node_modules') };
  /** Takes Node's own flags, and then the program's arguments. */
  const withFlags =
    (...flags: string[]) =>
    (...args: string[]) =>
      new Child([...flags, outfile(), ...args], { env });
  return Object.assign(withFlags(), { withFlags });
}
