import { setTimeout as sleep } from 'node:timers/promises';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/suspended.ts');

test('a drain that is suspended past its deadline hands all back when it goes on', async () => {
  const child = run();
  await child.waitFor(/ready/);
  child.process.kill('SIGTERM');
  await child.waitFor(/draining/);
  child.process.kill('SIGSTOP');
  await sleep(2_500);
  const { code, stdout, stderr } = await child.stop('SIGCONT');
  expect(stderr).not.toContain('blocked');
  expect([code, stdout]).toEqual([1, expect.stringContaining('handed back 50')]);
});

test('a worker thread is told that it gets no signals', async () => {
  const { code, stderr } = await run('thread').ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining('A worker thread gets no signals')]);
});
