import { WorkQueue } from 'rx-drain';
import { finished, handle, items, time } from '../work.mjs';

const BACKLOG = 100_000;
const ITEMS = 500_000;

/** The buffer is as full in every case, so that only the number of groups differs. */
const among = (groups) => async () => {
  const work = async () => {
    const queue = new WorkQueue({ capacity: BACKLOG, group: (item) => item % groups });
    const source = items(ITEMS);
    while (queue.stats().queued < BACKLOG) queue.offer(source.next().value);
    const consumed = finished(queue.consume(handle, { concurrency: 16, groupConcurrency: 3 }));
    await finished(queue.feed(source));
    queue.close();
    await consumed;
  };
  return ((await time(work, ITEMS)) * 1_000) / ITEMS;
};

export default {
  title: 'An item among 100,000 that wait, by the number of their groups',
  unit: 'microseconds',
  cases: { '1,000 groups': among(1_000), '100,000 groups': among(100_000) },
  targets: [{ of: '100,000 groups', to: '1,000 groups', atMost: 1.2 }],
};
