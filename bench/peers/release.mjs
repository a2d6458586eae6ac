// The first release, as a contender. It is built from git's history the first time that it is needed.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';

export const RELEASE = 'b0a6d25';
const ROOT = join(import.meta.dirname, '../..');
/** Below node_modules, so that it finds the same RxJS and TypeScript. */
const FOLDER = join(ROOT, 'node_modules/.cache', `rx-drain-${RELEASE}`);
export const RELEASE_ENTRY = join(FOLDER, 'dist/cjs/index.js');

export function buildRelease() {
  if (existsSync(RELEASE_ENTRY)) return;
  mkdirSync(FOLDER, { recursive: true });
  const paths = ['src', 'package.json', 'tsconfig.json'];
  const input = execFileSync('git', ['archive', RELEASE, ...paths], {
    cwd: ROOT,
    maxBuffer: 2 ** 26,
  });
  execFileSync('tar', ['-x'], { cwd: FOLDER, input });
  const compiler = join(ROOT, 'node_modules/typescript/bin/tsc');
  execFileSync(process.execPath, [compiler, '--outDir', 'dist/cjs', '--noCheck'], { cwd: FOLDER });
}
