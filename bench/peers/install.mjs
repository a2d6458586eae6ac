// The durable queues' peers need a newer Node or a native build, so they are no dependencies of the
// project. A suite installs its folder's packages the first time that it runs.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

export function installPeers(folder) {
  const cwd = join(import.meta.dirname, folder);
  if (existsSync(join(cwd, 'node_modules/.package-lock.json'))) return;
  execFileSync('npm', ['install', '--no-package-lock'], { cwd, stdio: 'inherit' });
}

export function importPeer(folder, name) {
  const { resolve } = createRequire(join(import.meta.dirname, folder, 'package.json'));
  return import(pathToFileURL(resolve(name)));
}
