// Shows what each mistake really does, so that the sweep's findings are held against that.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { buildSync } from 'esbuild';
import { mistakes } from './mistakes';
import type { Harm } from './mistakes/mistake';

let folder: string;

beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), 'rx-drain-mistakes-'));
  buildSync({
    entryPoints: [join(__dirname, 'mistakes/process.ts')],
    outfile: join(folder, 'process.cjs'),
    tsconfig: join(__dirname, '../../tsconfig.json'),
    bundle: true,
    minifyWhitespace: true,
    platform: 'node',
    mainFields: ['module', 'main'],
  });
});

afterAll(() => rmSync(folder, { recursive: true, force: true }));

/** @returns The lines that the process prints, which gets a SIGTERM once it is ready. */
async function terminate(name: string, version: 'broken' | 'mended') {
  const child = spawn(process.execPath, [join(folder, 'process.cjs'), name, version], {
    stdio: ['ignore', 'pipe', 'ignore'],
    timeout: 50_000,
    killSignal: 'SIGKILL',
  });
  const lines: string[] = [];
  createInterface(child.stdout).on('line', (line) => {
    lines.push(line);
    if (line.startsWith('ready')) child.kill('SIGTERM');
  });
  await once(child, 'close');
  expect(lines.join()).toMatch(/ready.*stopped/);
  return lines;
}

function harmIn(lines: string[]): Harm {
  for (const [event, id] of lines.map((line) => line.split(' '))) {
    if (event !== 'entered' && event !== 'delivered') continue;
    const count = (what: string) => lines.filter((line) => line === `${what} ${id}`).length;
    const isGone = event === 'entered' ? count('returned') === 0 : count('acked') > 0;
    const answers = count('acked') + count('nacked');
    if (isGone && count('finished') === 0) return 'lost';
    if (count('finished') > 1) return 'doubled';
    if (event === 'delivered' && answers !== 1) return answers ? 'answered twice' : 'unanswered';
  }
  return 'none';
}

const cases = Object.entries(mistakes).map(([name, { harm = 'lost' }]) => [name, harm]);

// On Windows, a SIGTERM ends a process outright.
(process.platform === 'win32' ? describe.skip : describe)('under a real SIGTERM', () => {
  test.concurrent.each(cases)('if %s, the harm is: %s', async (name, harm) => {
    expect(harmIn(await terminate(name, 'broken'))).toBe(harm);
    const mended = await terminate(name, 'mended');
    expect(harmIn(mended)).toBe('none');
    expect(mended).toContain('stopped drained');
  });
});
