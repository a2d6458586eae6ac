// Many consumers on one queue, and many stages in one pipeline.
import { concat, lastValueFrom, merge, throwError, toArray } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, pull } from 'rx-drain';
import { follow, forever, record, useFakeClock } from '../../marble-tests/helpers';
import { callsDuring } from './calls';
import { numbers } from './cpu-clock';

const { tick, timers } = useFakeClock();

describe('1,000 consumers on one queue make about as many calls as 10 with that concurrency', () => {
  const ITEMS = 5_000;

  test.each([
    ['all busy', (queue) => numbers(ITEMS).forEach((item) => queue.offer(item))],
    [
      'nearly all idle',
      async (queue) => {
        for (const item of numbers(ITEMS)) await queue.put(item);
      },
    ],
  ])('when they are %s', async (_, fill) => {
    async function cost(consumers, concurrency) {
      const queue = new WorkQueue({ capacity: ITEMS });
      const consume = () => queue.consume(async (item) => item, { concurrency });
      const results = lastValueFrom(merge(...numbers(consumers).map(consume)).pipe(toArray()));
      const calls = await callsDuring(async () => {
        await fill(queue);
        queue.close();
        await results;
      });
      expect(new Set(await results).size).toBe(ITEMS);
      return calls;
    }
    // A lone consumer takes no turns, so its count says nothing of how their cost grows.
    const few = await cost(10, 100);
    expect(few).toBeGreaterThan(ITEMS);
    expect((await cost(1_000, 1)) / few).toBeLessThan(2);
  });
});

describe('the longest chain of stages', () => {
  const chain = (source$, handler, options = {}, length = 255) =>
    numbers(length).reduce(
      (chain$) => chain$.pipe(boundedConcatMap(handler, { capacity: 1, ...options })),
      source$,
    );

  describe.each([
    ['synchronous', (item) => [item + 1]],
    ['async', async (item) => item + 1],
  ])('whose handlers are %s', (_, addOne) => {
    test('passes every item on, in order, and completes', async () => {
      const result = record(chain(pull(numbers(5)), addOne));
      await tick(100);
      expect(result).toMatchObject({ values: [255, 256, 257, 258, 259], end: 'complete' });
    });

    test("passes the source's error on, after its items", async () => {
      const failing$ = concat(
        [0],
        throwError(() => 'source'),
      );
      const result = record(chain(failing$, addOne));
      await tick(100);
      expect(result).toMatchObject({ values: [255], end: 'source' });
    });
  });

  test('is 256, and 600 get an error that says so', async () => {
    const [longest, tooLong] = [256, 600].map((length) =>
      record(chain(pull([0]), (item) => [item], {}, length)),
    );
    await tick(100);
    expect(longest).toMatchObject({ values: [0], end: 'complete' });
    expect(tooLong.end).toMatchObject({
      name: 'RangeError',
      message: expect.stringContaining('Over 256 stages'),
    });
  });

  test.each([
    ['a force', (shutdown) => shutdown.force()],
    ['an unsubscription', (shutdown, result) => (result.unsubscribe(), shutdown.request())],
  ])('hands back each item once at %s', async (_, stop) => {
    const shutdown = new Shutdown({ cleanupMs: 10 });
    const handedBack = [];
    const onAbandon = (items) => handedBack.push(...items.map(({ item }) => item));
    const options = { capacity: 1, shutdown, onAbandon };
    const result = record(
      chain(pull(numbers(8)), (item) => [item], options).pipe(boundedConcatMap(forever, options)),
    );
    await tick(100);
    const done = follow(shutdown.done);
    stop(shutdown, result);
    await tick(100);
    expect([handedBack.sort(), done.state, timers()]).toEqual([numbers(8), 'resolved', 0]);
  });
});
