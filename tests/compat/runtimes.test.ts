import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { Project } from './project.js';

let project: Project;
let service: string;
beforeAll(() => {
  project = new Project();
  service = project.add('service.mjs');
});

function bundled() {
  const outfile = join(project.folder, 'bundle.mjs');
  const options = { bundle: true, platform: 'node', format: 'esm' } as const;
  buildSync({ ...options, entryPoints: [service], outfile, conditions: ['production'] });
  return outfile;
}

describe.each([
  ['Bun', () => ['bun', '--no-install', service]],
  ['Deno', () => ['deno', 'run', '--allow-all', service]],
  ['an ES-module bundle with --conditions=production', () => [process.execPath, bundled()]],
])('%s', (runtime, commandLine) => {
  async function stop(mode: string) {
    const [command, ...args] = commandLine();
    const env = { ...process.env, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };
    const limit = { timeout: 60_000, killSignal: 'SIGKILL' } as const;
    const child = spawn(command, [...args, mode], { cwd: project.folder, env, ...limit });
    let stdout = '';
    let stderr = '';
    child.stderr.on('data', (text) => (stderr += text));
    child.stdout.on('data', (text) => {
      stdout += text;
      if (stdout === 'ready\n') child.kill('SIGTERM');
    });
    const [code, signal] = await once(child, 'close');
    return { code, signal, stderr, report: JSON.parse(stdout.split('\n')[1] || 'null') };
  }

  test('SIGTERM drains every accepted item, closes resources and exits with 0', async () => {
    const ended = await stop('drain');
    expect(ended).toMatchObject({
      code: 0,
      stderr: '',
      report: { outcome: 'drained', reason: 'SIGTERM', abandoned: 0, mailed: 3, closed: true },
    });
    expect(ended.report.saved).toBe(ended.report.read);
  });

  test('the deadline hands the rest back, and exits with 1', async () => {
    const ended = await stop('stuck');
    expect(ended).toMatchObject({ code: 1, report: { outcome: 'timed-out', closed: true } });
    expect(ended.report.abandoned).toBe(3 + ended.report.read - ended.report.saved);
  });

  if (runtime === 'Bun') return;

  test('the watchdog ends a blocked event loop', async () => {
    const { code, signal, stderr } = await stop('blocked');
    expect(stderr).toContain('the event loop is blocked');
    expect([1, 'SIGKILL']).toContain(code ?? signal);
  });
});
