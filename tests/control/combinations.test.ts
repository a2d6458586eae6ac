import { BehaviorSubject, NEVER, Subject, concatMap, of, throwError, timer } from 'rxjs';
import {
  WorkQueue,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
} from 'rx-drain';
import { follow, record, sleep, taking, useFakeClock } from '../../marble-tests/helpers';

const { tick, timers } = useFakeClock();
const letter = (item) => item[0];
const digit = (item) => Number(item[1]);
const echo = (item) => [item];
const failing = (ms = 1) => timer(ms).pipe(concatMap(() => throwError(() => 'failure')));

function filled(options, items) {
  const queue = new WorkQueue<string>({ capacity: 9, ...options });
  for (const item of items.split(' ')) expect(queue.offer(item)).toBe('accepted');
  return queue;
}

/** Submits each item. @returns Each one's subscription, to cancel it or to see its results. */
const submitted = (queue, items) =>
  Object.fromEntries(items.split(' ').map((item) => [item, record(queue.submit$(item))]));

const drained = (queue, options?) => record(queue.consume(echo, options)).values.join(' ');

describe('cancelling', () => {
  test('with priority, leaves the rest in their order', () => {
    const queue = new WorkQueue({ capacity: 9, priority: digit });
    const items = submitted(queue, 'a1 b9 c5 d5 e5 f7 g1');
    for (const item of ['b9', 'd5', 'f7', 'a1']) items[item].unsubscribe();
    submitted(queue, 'h7 i5');
    expect(drained(queue)).toBe('h7 c5 e5 i5 g1');
  });

  test('with priority, stays in order when thousands of priorities have come and gone', () => {
    const queue = new WorkQueue<number>({ capacity: 99, priority: (rank) => rank });
    const kept = [];
    for (let count = 0; count < 3_000; count++) {
      const rank = (count * 7_919) % 1_009;
      const submission = queue.submit$(rank).subscribe();
      if (count % 100 === 0) kept.push(rank);
      else submission.unsubscribe();
    }
    expect(drained(queue)).toBe(kept.sort((a, b) => b - a).join(' '));
  });

  test('with key, frees the key of a running item, and skips one that waits for it', async () => {
    const queue = new WorkQueue({ capacity: 9 });
    const { values } = record(queue.consume(taking(5), { key: letter, concurrency: 4 }));
    const items = submitted(queue, 'a1 a2 a3 a4');
    items.a2.unsubscribe();
    items.a1.unsubscribe();
    await tick(5);
    expect(values).toEqual(['a3']);
    await tick(5);
    expect(values).toEqual(['a3', 'a4']);
  });

  test('with ordered, lets the results behind it out', async () => {
    const queue = new WorkQueue({ capacity: 9 });
    const handler = (item) => (item === 'a' ? NEVER : [item]);
    const { values } = record(queue.consume(handler, { ordered: true, concurrency: 3 }));
    const items = submitted(queue, 'a b c');
    items.a.unsubscribe();
    expect([values, items.b.end, items.c.end]).toEqual([['b', 'c'], 'complete', 'complete']);
  });

  test('takes an item out of a batch that is filling', async () => {
    const queue = new WorkQueue({ capacity: 9 });
    const { values } = record(queue.consumeBatches(echo, { size: 3, lingerMs: 10 }));
    const items = submitted(queue, 'a');
    await tick(4);
    submitted(queue, 'b');
    items.a.unsubscribe();
    await tick(9);
    expect(values).toEqual([]);
    await tick(1);
    expect(values).toEqual([['b']]);
  });

  test.each(['a', 'b', 'c'])('of %s lets the rest of its running batch go on', async (item) => {
    const queue = new WorkQueue({ capacity: 9 });
    const handler = (batch, { attempt, signal }) =>
      attempt === 1 ? failing() : of(`${batch.join('')} ${signal.aborted}`);
    const retry = { attempts: 2, delayMs: 1 };
    record(queue.consumeBatches(handler, { size: 3, retry }));
    const items = submitted(queue, 'a b c');
    items[item].unsubscribe();
    await tick(5);
    const rest = 'abc'.replace(item, '');
    for (const other of rest) expect(items[other].values).toEqual([`${rest} false`]);
    expect(queue.stats()).toMatchObject({ completed: 2, dropped: 1, running: 0 });
  });

  test('of the last item of a batch stops its work', () => {
    const queue = new WorkQueue({ capacity: 9 });
    let signal;
    record(queue.consumeBatches((_, context) => (({ signal } = context), NEVER), { size: 2 }));
    const items = submitted(queue, 'a b');
    items.a.unsubscribe();
    expect(signal.aborted).toBe(false);
    items.b.unsubscribe();
    expect(signal.aborted).toBe(true);
  });

  test('of an item of a requeued batch frees exactly its place', async () => {
    const queue = new WorkQueue({ capacity: 2 });
    const retry = { attempts: 2, delayMs: 50, requeue: true };
    const handler = (batch, { attempt }) => (attempt === 1 ? failing() : [batch.join('')]);
    const { values } = record(queue.consumeBatches(handler, { size: 2, retry }));
    const items = submitted(queue, 'a b');
    await tick(2);
    expect(queue.offer('c')).toBe('full');
    items.a.unsubscribe();
    expect(queue.offer('c')).toBe('accepted');
    await tick(2);
    expect(queue.offer('d')).toBe('full');
    await tick(99);
    expect(values).toEqual(['b', 'c']);
  });

  test('of a trial lets another item be tried', async () => {
    const queue = new WorkQueue({ capacity: 9 });
    const handler = (item) => ({ c: NEVER, d: ['d'] })[item] ?? failing();
    const breaker = { failures: 2, openMs: 10 };
    const { values } = record(queue.consume(handler, { breaker, deadLetter: () => {} }));
    const items = submitted(queue, 'a b c d');
    await tick(50);
    expect(values).toEqual([]);
    items.c.unsubscribe();
    expect(values).toEqual(['d']);
  });

  test('lets the checkpoint pass the item', () => {
    const queue = new WorkQueue({ capacity: 9 });
    const onCheckpoint = jest.fn();
    const handler = (item) => (item === 'a' ? NEVER : [item]);
    record(queue.consume(handler, { concurrency: 2, onCheckpoint }));
    const items = submitted(queue, 'a b');
    expect(onCheckpoint).not.toHaveBeenCalled();
    items.a.unsubscribe();
    expect(onCheckpoint.mock.calls).toEqual([['b']]);
  });
});

describe('requeue', () => {
  const retry = { attempts: 2, delayMs: 10, requeue: true };

  test('keeps the key, also from another consumer, while other keys use the worker', async () => {
    const queue = filled({}, 'a1 a2 b1 b2');
    const done = [];
    const handler = (item, { attempt }) =>
      item === 'a1' && attempt === 1 ? failing() : void done.push(item);
    record(queue.consume(handler, { key: letter, retry }));
    await tick(5);
    record(queue.consume(handler, { key: letter, retry }));
    expect(done).toEqual(['b1', 'b2']);
    await tick(10);
    expect(done).toEqual(['b1', 'b2', 'a1', 'a2']);
  });

  test('keeps the worker until a promise that timed out has settled', async () => {
    const queue = filled({}, 'a b');
    const begin = Date.now();
    const starts = [];
    const handler = (item, { attempt }) => {
      starts.push(`${item} at ${Date.now() - begin}`);
      return sleep(item === 'a' && attempt === 1 ? 8 : 1);
    };
    record(queue.consume(handler, { retry, timeoutMs: 3 }));
    await tick(30);
    expect(starts).toEqual(['a at 0', 'b at 8', 'a at 14']);
  });
});

describe('latestBy', () => {
  const latestBy = letter;

  test('with batches, gives each key once, and does not restart the linger', async () => {
    const queue = filled({ latestBy }, 'a1 b1');
    const { values } = record(queue.consumeBatches(echo, { size: 3, lingerMs: 10 }));
    await tick(9);
    for (const item of ['a2', 'b2', 'a3']) queue.offer(item);
    expect(values).toEqual([]);
    await tick(1);
    expect(values).toEqual([['a3', 'b2']]);
  });

  test('with key, replaces an item that waits for its key', async () => {
    const queue = filled({ latestBy }, 'a1');
    const { values } = record(queue.consume(taking(5), { key: letter, concurrency: 3 }));
    for (const item of ['a2', 'b1', 'a3', 'b2', 'a4']) queue.offer(item);
    await tick(5);
    expect(values).toEqual(['a1', 'b1']);
    await tick(5);
    expect(values).toEqual(['a1', 'b1', 'a4', 'b2']);
  });

  test("with another key, runs the replacement under its own and not its rival's", async () => {
    const queue = filled({ latestBy }, 'a1 b2');
    const starts = [];
    const handler = (item) => (starts.push(item), taking(item === 'b2' ? 20 : 5)(item));
    record(queue.consume(handler, { key: digit, concurrency: 9 }));
    for (const item of ['c1', 'd1', 'c2', 'd3']) queue.offer(item);
    await tick(19);
    expect(starts).toEqual(['a1', 'b2', 'd3']);
    await tick(1);
    expect(starts).toEqual(['a1', 'b2', 'd3', 'c2']);
  });

  test('with priority, keeps the place at the same priority, and else takes the new one', () => {
    const queue = filled({ latestBy, priority: digit }, 'a1 b1 c5 d9 e1 a1! d1 e5');
    expect(drained(queue)).toBe('c5 e5 a1! b1 d1');
  });

  test('with ordered, emits the replacement in the old place', async () => {
    const queue = filled({ latestBy }, 'a1 b1 a9');
    const handler = (item) => taking(digit(item))(item);
    const { values } = record(queue.consume(handler, { ordered: true, concurrency: 2 }));
    await tick(9);
    expect(values).toEqual(['a9', 'b1']);
  });

  test('lets a put replace at once, past puts of other keys that wait for room', async () => {
    const queue = filled({ latestBy, capacity: 1 }, 'a1');
    const puts = ['b1', 'a2'].map((item) => follow(queue.put(item)));
    await tick();
    expect(puts.map(({ state }) => state)).toEqual(['pending', 'resolved']);
    expect(drained(queue)).toBe('a2 b1');
  });

  test('lets waiting puts of one key in together, in their order', () => {
    const queue = filled({ latestBy, capacity: 1 }, 'a1');
    for (const item of ['b1', 'b2', 'b3']) void queue.put(item);
    expect(drained(queue)).toBe('a1 b3');
  });

  test('never lets a newer item pass a waiting put of its key', async () => {
    const queue = filled({ latestBy, capacity: 1 }, 'a1');
    for (const item of ['b1', 'c1', 'b2']) void queue.put(item);
    const { values } = record(queue.consume(taking(1)));
    expect(queue.offer('b3')).toBe('full');
    void queue.put('b4');
    await tick(10);
    expect(values).toEqual(['a1', 'b1', 'c1', 'b4']);
  });

  test('forgets the key of an item that was cancelled, and of a put that gave up', () => {
    const queue = new WorkQueue({ latestBy, capacity: 1 });
    const items = submitted(queue, 'a1 b1');
    items.b1.unsubscribe();
    items.a1.unsubscribe();
    expect(['b2', 'a2', 'b3'].map((item) => queue.offer(item))).toEqual([
      'accepted',
      'full',
      'accepted',
    ]);
  });

  test("frees a permit's place when its item replaces another", async () => {
    const queue = filled({ latestBy, capacity: 2 }, 'a1');
    (await queue.reserve()).put('a2');
    expect(queue.offer('b1')).toBe('accepted');
    expect(drained(queue)).toBe('a2 b1');
  });
});

describe('ordered with key', () => {
  const handler = (item) => taking(item === 'a1' ? 10 : 1)(item);
  const options = { ordered: true, key: letter, concurrency: 3 };

  test('and until does not wait for an item that the consumer will never start', async () => {
    const queue = filled({}, 'a1 a2 b1');
    const result = record(queue.consume(handler, { ...options, until: timer(5) }));
    await tick(10);
    expect([result.values, result.end]).toEqual([['a1', 'b1'], 'complete']);
    expect(drained(queue)).toBe('a2');
  });

  test('keeps its order through a pause', async () => {
    const queue = filled({}, 'a1 a2 b1');
    const paused$ = new BehaviorSubject(false);
    const { values } = record(queue.consume(handler, { ...options, paused$ }));
    paused$.next(true);
    await tick(20);
    paused$.next(false);
    await tick(1);
    expect(values).toEqual(['a1', 'a2', 'b1']);
  });
});

test('a consumer that leaves keeps no timer and no subscription to its limits', async () => {
  const [concurrency$, rate$, paused$, until] = [1, 2, 3, 4].map(() => new Subject<never>());
  const queue = filled({}, 'a b c d');
  const consumer = record(
    queue.consume(() => failing(), {
      ...{ concurrency$, rate$, paused$, until },
      rate: { limit: 2, perMs: 1_000 },
      retry: { attempts: 9, delayMs: 1_000, requeue: true },
      breaker: { failures: 2, openMs: 1_000 },
    }),
  );
  await tick(10);
  consumer.unsubscribe();
  await tick(1);
  expect([concurrency$, rate$, paused$, until].filter(({ observed }) => observed)).toEqual([]);
  expect(timers()).toBe(0);
});

describe('what makes no sense is refused when it is made', () => {
  const requeue = { retry: { attempts: 2, requeue: true } };
  const breaker = { breaker: { failures: 2, openMs: 1 } };
  const queue = new WorkQueue({ capacity: 2 });
  const make = {
    boundedMergeMap: (options) =>
      boundedMergeMap(echo, { capacity: 2, concurrency: 2, ...options }),
    boundedBatchMap: (options) => boundedBatchMap(echo, { capacity: 2, size: 2, ...options }),
    boundedConcatMap: (options) => boundedConcatMap(echo, { capacity: 2, ...options }),
    boundedBuffer: (options) => boundedBuffer({ capacity: 2, ...options }),
    consume: (options) => queue.consume(echo, options),
    WorkQueue: (options) => new WorkQueue({ capacity: 2, ...options }),
  };
  const inEach = (hosts, rows) => hosts.flatMap((host) => rows.map((row) => [host, ...row]));

  test.each([
    ...inEach(
      ['boundedMergeMap', 'boundedBatchMap', 'consume'],
      [
        ['ordered does not combine with retry.requeue', { ordered: true, ...requeue }],
        ['or breaker', { ordered: true, ...breaker }],
        ['onRetry needs retry', { onRetry: echo }],
      ],
    ),
    ...inEach(
      ['boundedMergeMap', 'consume'],
      [
        ['ordered with key does not', { ordered: true, key: letter, concurrency$: NEVER }],
        ['concurrency$ must be an Observable', { concurrency$: 4 }],
        ['rate$ must be an Observable', { rate$: { limit: 1, perMs: 1 } }],
        ['paused$ must be an Observable', { paused$: true }],
        ['until must be', { until: 5 }],
        ['breaker.failures must be', { breaker: { failures: 0, openMs: 1 } }],
        ['breaker.openMs must be', { breaker: { failures: 1 } }],
        ['retry.delay must be a function', { retry: { attempts: 2, delay: 5 } }],
        ['retry.requeue must be a boolean', { retry: { attempts: 2, requeue: 1 } }],
        ['onRetry must be a function', { retry: { attempts: 2 }, onRetry: 1 }],
      ],
    ),
    ['boundedBuffer', 'are options of boundedMergeMap', requeue],
    ['boundedBuffer', 'are options of boundedMergeMap', breaker],
    ['boundedConcatMap', 'are options of boundedMergeMap', { concurrency$: NEVER }],
    ['WorkQueue', 'latestBy must be a function', { latestBy: 'id' }],
    ['WorkQueue', 'paused$ is an option of consume()', { paused$: NEVER }],
    ['WorkQueue', 'breaker is an option of consume()', breaker],
    ['consume', 'latestBy is an option of the queue', { latestBy: letter }],
  ])('%s: %s', (host, message, options) => {
    expect(() => make[host](options)).toThrow(message);
  });
});
