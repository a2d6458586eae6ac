import { concat, concatMap, map, of, takeUntil, throwError, timer } from 'rxjs';
import {
  DrainTimeoutError,
  HandlerTimeoutError,
  Shutdown,
  WorkQueue,
  boundedBatchMap,
  boundedBuffer,
  boundedMergeMap,
} from 'rx-drain';
import { abandonLog, inVirtualTime, taking } from './helpers';

/** A policy is written once, so it has the same marbles in an operator and in a queue. */
const hosts = {
  operators: (source$, handler, policy, stage) =>
    source$.pipe(
      (policy.size ? boundedBatchMap : boundedMergeMap)(handler, {
        concurrency: 1,
        ...policy,
        ...stage,
      }),
    ),
  WorkQueue: (source$, handler, policy, stage) => {
    const queue = new WorkQueue(stage);
    queue.feed(source$).subscribe({ complete: () => queue.close(), error: () => {} });
    return policy.size ? queue.consumeBatches(handler, policy) : queue.consume(handler, policy);
  },
};

const lasting = (durations) => (item) => taking(durations[item])(item);
const failingAfter = (ms) => timer(ms).pipe(concatMap(() => throwError(() => 'error')));
const failingUntil =
  (attempts) =>
  (item, { attempt }) =>
    attempt < (attempts[item] ?? 1) ? failingAfter(1) : taking(1)(item);
const joined = (ms) => (batch) => taking(ms)(batch.join(''));
const sameKey = (letters) => (item) => (letters.includes(item) ? letters : item);

describe.each(Object.entries(hosts))('in %s', (_, host) => {
  /** `stop` marks the request with x. @returns What was handed back. */
  function marbles({ source, stop = '', graceMs = 99, handler, expected, ...rest }) {
    const { values, error = new DrainTimeoutError(graceMs), capacity = 9, ...policy } = rest;
    const onAbandon = abandonLog();
    inVirtualTime(({ hot, expectObservable }) => {
      const shutdown = new Shutdown({ graceMs });
      hot(stop).subscribe(() => shutdown.request());
      const source$ = hot(source).pipe(takeUntil(shutdown.requested$));
      const result$ = host(source$, handler, policy, {
        capacity,
        shutdown,
        onAbandon,
        name: 'work',
      });
      expectObservable(result$).toBe(expected, values, error);
    });
    return onAbandon.calls.join('; ');
  }

  describe('ordered', () => {
    const policy = { ordered: true, concurrency: 2, handler: lasting({ a: 6, b: 1, c: 5, d: 1 }) };

    test('emits in input order, and starts nothing past the window', () => {
      marbles({
        ...policy,
        source: '  abcd|',
        expected: '------(ab)-(cd|)',
      });
    });

    test('hands back a result that waited for its turn', () => {
      const handedBack = marbles({
        ...policy,
        source: '  abc',
        stop: '    ---x',
        expected: '-----#',
        graceMs: 2,
      });
      expect(handedBack).toBe('a interrupted, b undelivered, c queued');
    });

    test('keeps the order of items that emit several results, or none', () => {
      const handler = (item) =>
        item === 'b' ? undefined : concat(of(item), taking(5)(item.toUpperCase()));
      marbles({
        ordered: true,
        concurrency: 3,
        handler,
        source: '  a--bc|',
        expected: 'a----(Ac)(C|)',
      });
    });
  });

  describe('key', () => {
    const policy = { key: sameKey('abc'), concurrency: 2, handler: taking(4) };

    test('is serial per key, and a busy key blocks no other', () => {
      marbles({
        ...policy,
        source: '  abcde|',
        expected: '----a--db--e(c|)',
      });
    });

    test('hands back the items that waited for their key as never started', () => {
      const handedBack = marbles({
        ...policy,
        source: '  abcd',
        stop: '    ----x',
        expected: '----a-#',
        graceMs: 2,
      });
      expect(handedBack).toBe('b interrupted, c queued, d interrupted');
    });

    test('with retry, later items of the key wait for the retries', () => {
      marbles({
        ...policy,
        retry: { attempts: 2, delayMs: 5 },
        handler: failingUntil({ a: 2 }),
        source: '  abd|',
        expected: '---d---a(b|)',
      });
    });

    test('with ordered, a result waits for an older item that waited for its key', () => {
      marbles({
        key: sameKey('ab'),
        ordered: true,
        concurrency: 2,
        handler: lasting({ a: 4, b: 4, c: 1 }),
        source: '  abc|',
        expected: '----a---(bc|)',
      });
    });
  });

  describe('batches', () => {
    const values = { 1: 'abc', 2: 'de', 3: 'f' };

    test('start when full, when the oldest item has lingered, and at the end', () => {
      marbles({
        size: 3,
        lingerMs: 4,
        handler: joined(1),
        source: '  abc-d-e----f|',
        expected: '---1-----2---(3|)',
        values,
      });
    });

    test('count the wait behind a running batch as lingering', () => {
      marbles({
        size: 3,
        lingerMs: 4,
        handler: joined(9),
        source: '  abcde-------------------|',
        expected: '-----------1--------2---|',
        values,
      });
    });

    test('without lingerMs wait until the drain, which flushes at once', () => {
      marbles({
        size: 3,
        handler: joined(1),
        source: '  de',
        stop: '    --------x',
        expected: '---------(2|)',
        values,
      });
    });

    test('are handed back item by item', () => {
      const handedBack = marbles({
        size: 2,
        handler: joined(9),
        source: '  abc',
        stop: '    ---x',
        expected: '-----#',
        graceMs: 2,
      });
      expect(handedBack).toBe('a interrupted, b interrupted, c queued');
    });

    test('with ordered, emit in input order', () => {
      marbles({
        size: 3,
        concurrency: 2,
        ordered: true,
        handler: (batch) => joined(batch.length === 3 ? 6 : 1)(batch),
        source: '  abcde|',
        expected: '--------(12|)',
        values,
      });
    });
  });

  describe('retry', () => {
    test('goes on until it succeeds under attempts: Infinity', () => {
      marbles({
        retry: { attempts: Infinity, delayMs: 1, maxDelayMs: 1 },
        handler: failingUntil({ a: 6 }),
        source: '  a|',
        expected: '-----------(a|)',
      });
    });

    test('doubles its delay up to the cap', () => {
      marbles({
        retry: { attempts: 5, delayMs: 2, maxDelayMs: 5 },
        handler: failingUntil({ a: 5 }),
        // Tries:  a  a    a     a     a
        source: '  a|',
        expected: '---------------------(a|)',
      });
    });

    test('waits 100 ms by default, and at most 30 s', () => {
      const delays = [100, 200, 400, 800, 1_600, 3_200, 6_400, 12_800, 25_600, 30_000];
      marbles({
        retry: { attempts: 11 },
        handler: failingUntil({ a: 11 }),
        source: 'a|',
        expected: `${delays.reduce((sum, delay) => sum + delay) + 11}ms (a|)`,
      });
    });

    test('cuts each delay by up to the jitter', () => {
      const random = jest.spyOn(Math, 'random').mockReturnValue(0.8);
      marbles({
        retry: { attempts: 2, delayMs: 10, jitter: 0.5 },
        handler: failingUntil({ a: 2 }),
        source: '  a|',
        expected: '--------(a|)',
      });
      random.mockRestore();
    });

    test.each([
      ['its attempts are spent', { attempts: 2 }],
      [
        '`when` says no',
        { attempts: 9, when: (error, attempt) => error === 'error' && attempt < 2 },
      ],
    ])('fails the stream once %s', (_, retry) => {
      const handedBack = marbles({
        retry: { ...retry, delayMs: 2 },
        handler: failingUntil({ a: 3 }),
        source: '  a|',
        expected: '----#',
        error: 'error',
      });
      expect(handedBack).toBe('a failed');
    });

    test('wakes from a long delay at the deadline, with no new attempt', () => {
      const handler = jest.fn(failingUntil({ a: 2 }));
      const handedBack = marbles({
        retry: { attempts: 2, delayMs: 60_000 },
        handler,
        source: '  a',
        stop: '    --x',
        expected: '-- 1s #',
        graceMs: 1_000,
      });
      expect(handedBack).toBe('a interrupted');
      expect(handler).toHaveBeenCalledTimes(1);
    });
  });

  describe('timeoutMs', () => {
    test('fails an attempt that takes longer, but not one that takes just as long', () => {
      const handedBack = marbles({
        timeoutMs: 3,
        handler: lasting({ a: 3, b: 4 }),
        source: '  ab|',
        expected: '---a--#',
        error: new HandlerTimeoutError('work', 3),
      });
      expect(handedBack).toBe('b failed');
    });

    test('starts anew for each attempt', () => {
      marbles({
        timeoutMs: 3,
        retry: { attempts: 2, delayMs: 1 },
        handler: (item, { attempt }) => taking(attempt === 1 ? 9 : 3)(item),
        source: '  a|',
        expected: '-------(a|)',
      });
    });

    test('yields to an earlier deadline', () => {
      const handedBack = marbles({
        timeoutMs: 6,
        handler: taking(9),
        source: '  a',
        stop: '    -x',
        expected: '---#',
        graceMs: 2,
      });
      expect(handedBack).toBe('a interrupted');
    });
  });

  describe('deadLetter', () => {
    const handler = failingUntil({ a: 9 });

    test('is awaited, and the stream goes on', () => {
      const deadLetter = jest.fn(() => timer(3));
      marbles({
        handler,
        deadLetter,
        source: '  ab|',
        expected: '-----(b|)',
      });
      expect(deadLetter.mock.calls).toEqual([['a', 'error']]);
    });

    test('that fails ends the stream, and the item is handed back', () => {
      const handedBack = marbles({
        handler,
        deadLetter: () =>
          timer(2).pipe(
            map(() => {
              throw 'full';
            }),
          ),
        source: '  a|',
        expected: '---#',
        error: 'full',
      });
      expect(handedBack).toBe('a failed');
    });

    test('gets a batch item by item; what it has not taken at the deadline is handed back', () => {
      const handedBack = marbles({
        size: 3,
        handler: () => failingAfter(1),
        deadLetter: () => timer(3),
        source: '  abc',
        stop: '    ---x',
        expected: '-------#',
        graceMs: 4,
      });
      expect(handedBack).toBe('b failed, c failed');
    });
  });

  describe('rate', () => {
    const policy = { rate: { limit: 2, perMs: 6 }, concurrency: 9, handler: (item) => [item] };

    test('delays, in a sliding window, and drops nothing', () => {
      marbles({
        ...policy,
        source: '  a---bcde|',
        expected: 'a---b-c---d-(e|)',
      });
    });

    test('counts retries too', () => {
      marbles({
        rate: { limit: 1, perMs: 5 },
        retry: { attempts: 2, delayMs: 1 },
        handler: failingUntil({ a: 2 }),
        source: '  ab|',
        expected: '------a----(b|)',
      });
    });

    test('holds through a drain, and hands back what the deadline cuts off', () => {
      const handedBack = marbles({
        ...policy,
        source: '  abcde',
        stop: '    -----x',
        expected: 'ab----cd-#',
        graceMs: 4,
      });
      expect(handedBack).toBe('e queued');
    });
  });
});

test("boundedBuffer's policies apply to job.run", () => {
  const deadLetter = jest.fn();
  inVirtualTime(({ hot, expectObservable }) => {
    const result$ = hot('abc|').pipe(
      boundedBuffer({ capacity: 2, retry: { attempts: 2, delayMs: 2 }, deadLetter }),
      concatMap((job) => job.run(failingUntil({ a: 2, b: 3 }))),
    );
    expectObservable(result$).toBe('----a----(c|)');
  });
  expect(deadLetter.mock.calls).toEqual([['b', 'error']]);
});
