import { bundled } from '../node/bundle.js';

const run = bundled('tests/engine/fixtures/busy-queues.ts');

test.each([
  [200, 500],
  [1_000, 100],
])('SIGTERM ends %d busy queues of %d items with none lost', async (queues, items) => {
  const child = run(String(queues), String(items));
  await child.waitFor(/ready/);
  const { code, stdout, stderr } = await child.stop();
  // The watchdog would write here.
  expect(stderr).toBe('');
  const { outcome, totals, once } = JSON.parse(stdout.replace('ready', ''));
  expect([outcome, code]).toEqual(['timed-out', 1]);
  expect(once).toBe(queues * items);
  expect(totals.completed + totals.abandoned).toBe(queues * items);
});
