import { spawnSync, type SpawnSyncOptions } from 'node:child_process';
import { copyFileSync, mkdtempSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../node/process.js';

const top = process.env.COMPAT_FOLDER!;
const tarball = readdirSync(top).find((file) => file.endsWith('.tgz'))!;

/** A user's project: it has these packages first, and then installs the packed library. */
export class Project {
  readonly folder = mkdtempSync(join(top, 'project-'));

  constructor(...packages: string[]) {
    writeFileSync(join(this.folder, 'package.json'), '{}');
    // Spelled out, as a developer's own npm settings could hide a conflict.
    const flags = ['--no-legacy-peer-deps', '--no-force', '--save-exact', '--ignore-scripts'];
    const install = (...names: string[]) =>
      this.run('npm', 'install', ...flags, '--no-audit', '--no-fund', ...names);
    install('rxjs@7', ...packages);
    install(join(top, tarball));
  }

  /** Copies a program of fixtures/ into the project. @returns Its path there. */
  add(fixture: string): string {
    copyFileSync(join(__dirname, 'fixtures', fixture), join(this.folder, fixture));
    return join(this.folder, fixture);
  }

  /** @returns All that it printed. Throws that instead, unless it exits with 0. */
  run(command: string, ...args: string[]): string {
    return run(command, args, { cwd: this.folder });
  }

  /** Runs some of the library's own suites on this project's packages, as `run` does. */
  test(pattern: string): string {
    const config = join(__dirname, 'installed.config.js');
    const args = [require.resolve('jest/bin/jest'), '--runInBand', '--config', config, pattern];
    return run(process.execPath, args, {
      cwd: ROOT,
      env: { ...process.env, COMPAT_PROJECT: this.folder },
    });
  }
}

function run(command: string, args: string[], options: SpawnSyncOptions): string {
  const { error, status, stdout, stderr } = spawnSync(command, args, {
    ...options,
    timeout: 240_000,
  });
  if (error) throw error;
  if (status !== 0) throw new Error(`${command} ${args.join(' ')} failed:\n${stdout}${stderr}`);
  return `${stdout}${stderr}`;
}
