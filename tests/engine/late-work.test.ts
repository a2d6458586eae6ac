// Work that outlives the moment at which the engine gave up on it.
import { EventEmitter, on } from 'node:events';
import { NEVER, concat, from, of, throwError } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, boundedMergeMap } from 'rx-drain';
import {
  brief,
  follow,
  forever,
  record,
  sleep,
  taking,
  throwing,
  useFakeClock,
} from '../../marble-tests/helpers';

const { tick, timers } = useFakeClock();
const deadLetter = () => {};

test.each([
  ['a web stream', () => new ReadableStream()],
  ['an event iterator', () => on(new EventEmitter(), 'data')],
])('%s that ends because the abort closed it is interrupted, not completed', async (_, handler) => {
  const shutdown = new Shutdown();
  record(of('a').pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
  shutdown.force();
  const { stages } = await shutdown.done;
  expect(brief(stages[0].abandonedItems)).toBe('a interrupted');
});

describe('a promise that timed out and was dead-lettered', () => {
  test('keeps ordered results behind the item that waits for its key', async () => {
    const options = { concurrency: 2, ordered: true, key: ([key]) => key, timeoutMs: 5 };
    const handler = (item) => sleep(item === 'a0' ? 20 : 1, item);
    const result = record(
      from(['a0', 'a1', 'b2']).pipe(
        boundedMergeMap(handler, { capacity: 4, deadLetter, ...options }),
      ),
    );
    await tick(30);
    expect(result.values).toEqual(['a1', 'b2']);
  });

  test.each([
    [() => sleep(20), 20, []],
    [forever, 92, [{ name: 'forever/handler', state: 'open' }]],
  ])(
    'gets until the deadline to settle before resources close',
    async (handler, durationMs, problems) => {
      const shutdown = new Shutdown({ graceMs: 85, cleanupMs: 100 });
      const options = { capacity: 1, timeoutMs: 5, deadLetter, shutdown };
      const result = record(of('a').pipe(boundedConcatMap(handler, options)));
      const done = follow(shutdown.done);
      shutdown.request();
      await tick(10);
      expect(result.end).toBe('complete');
      await tick(90);
      expect([done.value, timers()]).toMatchObject([
        { ok: problems.length === 0, durationMs, problems },
        0,
      ]);
    },
  );

  test('is listed though its stage was aborted during the dead letter', async () => {
    const shutdown = new Shutdown({ cleanupMs: 100 });
    const options = { capacity: 1, timeoutMs: 5, deadLetter: () => sleep(10), shutdown };
    const subscription = of('a').pipe(boundedConcatMap(forever, options)).subscribe();
    const done = follow(shutdown.done);
    shutdown.request();
    await tick(8);
    subscription.unsubscribe();
    await tick(100);
    expect([done.value, timers()]).toMatchObject([
      { ok: false, totals: { failed: 1 }, problems: [{ name: 'forever/handler', state: 'open' }] },
      0,
    ]);
  });

  test('sets no timer when its dead letter ends after the shutdown', async () => {
    const shutdown = new Shutdown({ cleanupMs: 100 });
    const options = { capacity: 1, timeoutMs: 5, deadLetter: () => sleep(500), shutdown };
    record(of('a').pipe(boundedConcatMap(forever, options)));
    await tick(8);
    shutdown.force();
    await tick(500);
    expect(timers()).toBe(0);
  });
});

describe("a failed source's error", () => {
  const failing$ = concat(
    'ab',
    throwError(() => 'source'),
  );

  test('stays visible when a later stage fails', async () => {
    const stage = (handler) => boundedConcatMap(handler, { capacity: 2 });
    const result = record(failing$.pipe(stage(taking(1)), stage(of), stage(throwing('handler'))));
    await tick(1);
    expect(result.end).toMatchObject({ errors: ['handler', 'source'], cause: 'source' });
  });

  test("is in the report, and not on another stage's error", async () => {
    const shutdown = new Shutdown({ cleanupMs: 0 });
    const stage = boundedConcatMap(taking(10), { capacity: 2, shutdown });
    const [, other] = [failing$, of('c')].map((source$) => record(source$.pipe(stage)));
    shutdown.force();
    expect(other.end.cause).toBeUndefined();
    expect((await shutdown.done).stages[0].errors).toEqual(['source']);
  });
});

test('a key function that unsubscribes its consumer leaves the item queued', () => {
  const queue = new WorkQueue({ capacity: 1 });
  const consumer = record(queue.consume(of, { key: () => consumer.unsubscribe() }));
  queue.offer('a');
  expect(brief(queue.abort())).toBe('a queued');
});

test('a take after an abort says so', async () => {
  const queue = new WorkQueue({ capacity: 1 });
  const waiting = follow(queue.take());
  queue.abort('stop');
  await tick();
  expect(waiting.value).toMatchObject({ code: 'QUEUE_CLOSED', cause: { reason: 'stop' } });
  expect(waiting.value.message).toMatch(/aborted/);
});

test('an error that passes from a supervised stage to another is not its own cause', async () => {
  const shutdown = new Shutdown({ cleanupMs: 0 });
  const outcome = shutdown.spawn('work', () =>
    from('ab').pipe(
      boundedConcatMap((item) => (item === 'a' ? [item] : NEVER), { capacity: 1, shutdown }),
      boundedConcatMap(() => NEVER, { capacity: 1 }),
    ),
  );
  shutdown.force();
  expect((await outcome).reason.cause).toBeUndefined();
});

test('a key function that throws fails its item, which no handler sees', () => {
  const handler = jest.fn();
  const options = { capacity: 1, concurrency: 1, key: throwing('no key') };
  const result = record(of('a').pipe(boundedMergeMap(handler, options)));
  expect([result.end, handler.mock.calls]).toEqual(['no key', []]);
});

test("an iterator of a handler's that fails to close is reported", async () => {
  const shutdown = new Shutdown({ cleanupMs: 0 });
  const iterator = { next: forever, return: throwing('stuck') };
  const handler = () => ({ [Symbol.asyncIterator]: () => iterator });
  record(of('a').pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
  const done = follow(shutdown.done);
  shutdown.force();
  await tick(5);
  expect(done.value.problems).toMatchObject([{ name: 'handler/handler', error: 'stuck' }]);
});
