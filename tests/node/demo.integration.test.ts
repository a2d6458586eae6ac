import { expect, test } from '@jest/globals';
import { start } from './process.js';

async function interrupted(...args: string[]) {
  const child = start('examples/demo.ts', args);
  await child.waitFor(/running +queue \[########\]/, 'stderr');
  return child.stop('SIGINT');
}

test('it drains on Ctrl+C, or by itself after a few seconds', async () => {
  const [pressed, left] = await Promise.all([interrupted(), start('examples/demo.ts').ended]);
  expect(pressed.stdout).toMatch(/\(SIGINT\) drained.*: ok\n +items: (\d+) accepted, \1 completed/);
  expect(left.stdout).toMatch(/\(4 seconds passed\) drained.*: ok/);
  expect([pressed.code, left.code]).toEqual([0, 0]);
});

test('--too-slow shows the abandoned items, and exits with 1', async () => {
  const { code, stdout, stderr } = await interrupted('--too-slow');
  expect(stderr).toMatch(/Handed back: #\d+ interrupted, #\d+ queued/);
  expect(stdout).toMatch(/timed out.*NOT OK[^]*Exit code 1/);
  expect(code).toBe(1);
});

test('an unknown flag gets the usage', async () => {
  const { code, stderr } = await start('examples/demo.ts', ['--slow']).ended;
  expect(stderr).toMatch(/Unknown option '--slow'[^]*Usage: npm start -- \[--too-slow\]/);
  expect(code).toBe(2);
});
