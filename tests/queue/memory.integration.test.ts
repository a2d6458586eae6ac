import { Child } from '../node/process';

test.each([
  ['a million puts that nobody awaits', 'puts', { accepted: 1, waiting: 10_000, refused: 989_999 }],
  ['consumers that weigh a backlog and leave', 'consumers', {}],
  ['claims that fail beside a long one', 'failures', { failed: 5_100 }],
])('%s leave the heap flat', async (_, workload, counts) => {
  const child = new Child(['--expose-gc', '--import', 'tsx', 'tests/queue/memory.ts', workload]);
  const { growth, ...stats } = JSON.parse((await child.ended).stdout);
  expect(stats).toMatchObject(counts);
  expect(growth).toBeLessThan(1);
});
