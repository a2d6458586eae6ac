import { WorkQueue } from 'rx-drain';
import { BOUND, finished, handle, items, time } from '../work.mjs';

const COUNT = 200_000;
const WORKERS = 1_000;

/** A feed keeps every worker busy. A sender that awaits each item leaves nearly all of them idle. */
const senders = {
  busy: (queue) => finished(queue.feed(items(COUNT))),
  idle: async (queue) => {
    for (const item of items(COUNT)) await queue.put(item);
  },
};

const consumedBy = (consumers, send) => () =>
  time(async () => {
    const queue = new WorkQueue({ capacity: BOUND });
    const consume = () => finished(queue.consume(handle, { concurrency: WORKERS / consumers }));
    const consumed = Array.from({ length: consumers }, consume);
    await send(queue);
    queue.close();
    await Promise.all(consumed);
  }, COUNT);

export default {
  title: '200,000 items through one queue with 1,000 workers',
  unit: 'milliseconds',
  cases: Object.fromEntries(
    Object.entries(senders).flatMap(([state, send]) => [
      [`one consumer, ${state}`, consumedBy(1, send)],
      [`1,000 consumers, ${state}`, consumedBy(WORKERS, send)],
    ]),
  ),
  targets: Object.keys(senders).map((state) => ({
    of: `1,000 consumers, ${state}`,
    to: `one consumer, ${state}`,
    atMost: 1.5,
  })),
};
