// Many consumers on one queue, when the time slice runs out again and again.
import { merge } from 'rxjs';
import { WorkQueue } from 'rx-drain';
import { record } from '../../marble-tests/helpers';
import { callsDuring } from './calls';
import { numbers, useCpuClock } from './cpu-clock';

const { spend, runUntil } = useCpuClock();
const ITEMS = 3_000;

test.each([
  ['a promise', async (item) => item],
  [
    'an async iterable',
    async function* (item) {
      yield item;
    },
  ],
])('500 consumers whose handler returns %s cost about as much as one', async (_, handler) => {
  async function cost(consumers, concurrency) {
    const queue = new WorkQueue({ capacity: ITEMS });
    const work = (item) => (item % 500 === 0 && spend(10), handler(item));
    const consume = () => queue.consume(work, { concurrency });
    const result = record(merge(...numbers(consumers).map(consume)));
    const calls = await callsDuring(async () => {
      void queue.feed(numbers(ITEMS)).subscribe({ complete: () => queue.close() });
      await runUntil(() => result.end);
    });
    expect(new Set(result.values).size).toBe(ITEMS);
    return calls;
  }
  const one = await cost(1, 500);
  expect((await cost(500, 1)) / one).toBeLessThan(2);
});
