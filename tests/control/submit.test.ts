import { getEventListeners } from 'node:events';
import { NEVER, Observable, Subject, concat, finalize, noop, of, take, throwError } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap } from 'rx-drain';
import {
  abandonLog,
  follow,
  forever,
  record,
  sleep,
  taking,
  throwing,
  useFakeClock,
} from '../../marble-tests/helpers';

const { tick, timers, unhandled } = useFakeClock();
const failing = () => throwError(() => 'failure');
const resolved = (value) => ({ state: 'resolved', value });
const rejected = (value) => ({ state: 'rejected', value });
const coded = (code) => rejected(expect.objectContaining({ code }));

function served(handler, policy = {}, options = {}) {
  const queue = new WorkQueue({ capacity: 1, ...options });
  return { queue, consumer: record(queue.consume(handler, policy)) };
}

describe('submit resolves', () => {
  test.each([
    ['a promise', async () => 'last', 'last'],
    ['an Observable', () => of('first', 'last'), 'last'],
    ['an array', () => ['first', 'last'], 'last'],
    ['a generator', () => ['first', 'last'].values(), 'last'],
    ['nothing', noop, undefined],
  ])('with the last result of a handler that returns %s', async (_, handler, value) => {
    await expect(served(handler).queue.submit('a')).resolves.toBe(value);
  });

  test('with the result of the attempt that succeeded', async () => {
    const handler = (_, { attempt }) => (attempt < 3 ? failing() : [attempt]);
    const result = follow(served(handler, { retry: { attempts: 3 } }).queue.submit('a'));
    await tick(300);
    expect(result).toEqual(resolved(3));
  });

  test.each([false, true])('with no result of a failed attempt (requeue: %s)', async (requeue) => {
    const handler = (_, { attempt }) => (attempt === 1 ? concat(of('undone'), failing()) : []);
    const { queue, consumer } = served(handler, { retry: { attempts: 2, requeue } });
    const result = follow(queue.submit('a'));
    await tick(100);
    expect([result, consumer.values]).toEqual([resolved(undefined), ['undone']]);
  });

  test("with its batch's result", async () => {
    const queue = new WorkQueue({ capacity: 2 });
    record(queue.consumeBatches(async (batch) => batch.join(''), { size: 2 }));
    expect(await Promise.all([queue.submit('a'), queue.submit('b')])).toEqual(['ab', 'ab']);
  });

  test('when a claim on its item is done, and rejects when that fails', async () => {
    const queue = new WorkQueue({ capacity: 2 });
    const results = ['a', 'b'].map((item) => follow(queue.submit(item)));
    (await queue.take()).done();
    (await queue.take()).fail('failure');
    await tick();
    expect(results).toEqual([resolved(undefined), rejected('failure')]);
  });

  test('past its timeoutMs, which limits only the wait for room', async () => {
    const { queue } = served(taking(50));
    const results = [...'abc'].map((item) => follow(queue.submit(item, { timeoutMs: 5 })));
    await tick(100);
    expect(results).toEqual([resolved('a'), resolved('b'), coded('QUEUE_FULL')]);
  });
});

describe('submit rejects', () => {
  test("with the handler's error once the dead letter is stored", async () => {
    const { queue, consumer } = served(failing, { deadLetter: () => sleep(5) });
    const result = follow(queue.submit('a'));
    await tick(4);
    expect(result.state).toBe('pending');
    await tick(1);
    expect([result, consumer.end]).toEqual([rejected('failure'), undefined]);
  });

  test.each([{}, { deadLetter: throwing('no disk') }])(
    "with the handler's error, and the consumer fails only if deadLetter does",
    async (policy) => {
      const { queue, consumer } = served(failing, policy);
      await expect(queue.submit('a')).rejects.toBe('failure');
      expect(consumer.end).toBe(policy.deadLetter ? 'no disk' : undefined);
    },
  );

  test.each([{ latestBy: () => 1 }, { overflow: 'drop-oldest' }] as const)(
    'with its item when a newer one pushes it out',
    async (options) => {
      const queue = new WorkQueue({ capacity: 1, ...options });
      const result = follow(queue.submit('a'));
      queue.offer('b');
      await tick();
      expect([result, result.value.item]).toEqual([coded('ITEM_DROPPED'), 'a']);
    },
  );

  test('and never throws, when the item or the options are refused', async () => {
    const sizeOf = (text) => text.length;
    const queue = new WorkQueue<string>({ capacity: 1, maxWaiting: 0, maxBytes: 2, sizeOf });
    queue.offer('a');
    const results = [
      queue.submit('b'),
      queue.submit('large'),
      queue.submit('c', { signal: AbortSignal.abort('too late') }),
      queue.submit('d', { timeoutMs: -1 }),
      (queue.close(), queue.submit('e')),
    ].map(follow);
    await tick();
    expect(results).toEqual([
      coded('QUEUE_FULL'),
      coded('ITEM_TOO_LARGE'),
      rejected('too late'),
      rejected(expect.any(RangeError)),
      coded('QUEUE_CLOSED'),
    ]);
    expect(queue.stats()).toMatchObject({ accepted: 1, refused: 4 });
  });

  test('when its consumer leaves, while a queued item waits for the next', async () => {
    const { queue, consumer } = served(forever);
    const results = ['a', 'b'].map((item) => follow(queue.submit(item)));
    consumer.unsubscribe();
    record(queue.consume(async (item) => item));
    await tick();
    expect(results).toEqual([coded('DRAIN_ABORTED'), resolved('b')]);
  });
});

/** Each puts the item `a` into one state, in a queue that `make` returns. */
const places = {
  running: (make) => make(() => NEVER),
  'running as a promise': (make) => make(() => sleep(150, 'late')),
  'backing off': (make) => make(failing, { retry: { attempts: 2, delayMs: 999 } }),
  requeued: (make) => make(failing, { retry: { attempts: 2, delayMs: 999, requeue: true } }),
  'timed out': (make) => make(() => sleep(150), { timeoutMs: 1, retry: { attempts: 2 } }),
  queued: (make) => make(noop, { paused$: of(true) }),
};

describe.each(Object.entries(places))('an item that is %s', (place, arrange) => {
  test('is cancelled by its signal: dropped, with its place free and no onDrop', async () => {
    const [onDrop, onAbandon] = [jest.fn(), jest.fn()];
    const { queue, consumer } = arrange((handler, policy) =>
      served(handler, policy, { onDrop, onAbandon }),
    );
    const controller = new AbortController();
    const result = follow(queue.submit('a', { signal: controller.signal }));
    await tick(10);
    controller.abort('cancelled');
    await tick();
    expect(result).toEqual(rejected('cancelled'));
    expect(queue.stats()).toMatchObject({ dropped: 1, completed: 0, queued: 0, running: 0 });
    (await queue.reserve()).release();
    queue.close();
    await tick(150);
    expect([consumer.values, consumer.end, timers()]).toEqual([[], 'complete', 0]);
    expect([...onDrop.mock.calls, ...onAbandon.mock.calls]).toEqual([]);
  });

  test('is rejected at the deadline itself, and nothing is heard of it later', async () => {
    const shutdown = new Shutdown({ graceMs: 100, cleanupMs: 1_000 });
    const onAbandon = abandonLog();
    const { queue } = arrange((handler, policy) =>
      served(handler, policy, { shutdown, onAbandon }),
    );
    const result = record(queue.submit$('a'));
    shutdown.request();
    await tick(99);
    expect(result.end).toBeUndefined();
    await tick(2);
    expect(result.end).toMatchObject({ code: 'DRAIN_TIMEOUT' });
    await tick(2_000);
    expect(result.values).toEqual([]);
    // A promise that resolves in the clean-up window has done its work after all.
    const outcome = ['running as a promise', 'timed out'].includes(place)
      ? 'completed'
      : 'abandoned';
    expect((await shutdown.done).totals).toMatchObject({ accepted: 1, [outcome]: 1 });
  });

  test('is rejected by abort', async () => {
    const { queue } = arrange(served);
    const result = follow(queue.submit('a'));
    await tick(10);
    expect(queue.abort()).toHaveLength(1);
    await tick();
    expect(result).toEqual(coded('DRAIN_ABORTED'));
  });
});

describe('at the deadline, submit also rejects', () => {
  async function atDeadline(consume) {
    const shutdown = new Shutdown({ graceMs: 10, cleanupMs: 1_000 });
    const queue = new WorkQueue({ capacity: 3, shutdown, onAbandon: noop });
    consume(queue);
    const results = [...'abc'].map((item) => follow(queue.submit(item)));
    shutdown.request();
    await tick(11);
    return results;
  }

  test.each(
    Object.entries({
      'a batch': (queue) => record(queue.consumeBatches(forever, { size: 3 })),
      'an open claim': (queue) => void queue.take(),
      'an item whose dead letter hangs': (queue) =>
        record(queue.consume(failing, { deadLetter: forever })),
      'a result that waits for its turn': (queue) =>
        record(
          queue.consume((item) => (item === 'a' ? NEVER : [item]), {
            ordered: true,
            concurrency: 3,
          }),
        ),
      'items that nobody consumes': noop,
    }),
  )('%s', async (_, consume) => {
    expect(await atDeadline(consume)).toEqual(Array(3).fill(coded('DRAIN_TIMEOUT')));
  });
});

describe('cancelling', () => {
  test('an item that waits for room counts as refused, and lets the next sender in', async () => {
    const queue = new WorkQueue({ capacity: 1 });
    const [first, second] = [...'ab'].map((item) => record(queue.submit$(item)));
    void queue.put('c');
    second.unsubscribe();
    first.unsubscribe();
    expect(queue.stats()).toMatchObject({ refused: 1, dropped: 1, waiting: 0 });
    expect(queue.abort().map(({ item }) => item)).toEqual(['c']);
  });

  test("a promise aborts the handler's signal, and keeps the worker until it settles", async () => {
    const signals = [];
    const { queue, consumer } = served(
      (item, { signal }) => (signals.push(signal), sleep(9, item)),
    );
    const controller = new AbortController();
    follow(queue.submit('a', { signal: controller.signal }));
    queue.offer('b');
    controller.abort('cancelled');
    await tick(8);
    expect(signals.map(({ reason }) => reason)).toEqual(['cancelled']);
    await tick(10);
    expect([consumer.values, signals[1].aborted]).toEqual([['b'], false]);
  });

  test('is neither retried nor dead-lettered when the handler rejects in answer', async () => {
    const [onRetry, deadLetter] = [jest.fn(), jest.fn()];
    const handler = (_, { signal }) => new Promise((_, reject) => (signal.onabort = reject));
    const { queue, consumer } = served(handler, { retry: { attempts: 2 }, onRetry, deadLetter });
    record(queue.submit$('a')).unsubscribe();
    await tick(999);
    expect([onRetry.mock.calls, deadLetter.mock.calls, consumer.end]).toEqual([[], [], undefined]);
  });

  test.each(['handler', 'when', 'delay', 'onRetry'])('works from inside %s', async (place) => {
    const controller = new AbortController();
    const inside = (name, value?) => () => (name === place && controller.abort('enough'), value);
    const handler = jest.fn(inside('handler', failing()));
    const retry = { attempts: 2, when: inside('when', true), delay: inside('delay') };
    const { queue } = served(handler, { retry, onRetry: inside('onRetry') });
    await expect(queue.submit('a', { signal: controller.signal })).rejects.toBe('enough');
    await tick(999);
    expect(handler).toHaveBeenCalledTimes(1);
    expect(queue.stats()).toMatchObject({ dropped: 1, running: 0 });
  });

  test('comes too late for an item that is being dead-lettered', async () => {
    const { queue } = served(failing, { deadLetter: () => sleep(5) });
    const controller = new AbortController();
    const result = follow(queue.submit('a', { signal: controller.signal }));
    controller.abort();
    await tick(5);
    expect([result, queue.stats().failed]).toEqual([rejected('failure'), 1]);
  });

  test('withdraws a result that waits for the next stage', async () => {
    const queue = new WorkQueue({ capacity: 9 });
    const next = boundedConcatMap(taking(5), { capacity: 1 });
    const { values } = record(queue.consume((item) => [item]).pipe(next));
    const controller = new AbortController();
    for (const item of 'ab') queue.offer(item);
    const result = follow(queue.submit('c', { signal: controller.signal }));
    queue.offer('d');
    controller.abort('cancelled');
    await tick(99);
    expect([result, values]).toEqual([rejected('cancelled'), [...'abd']]);
  });

  test('with one signal starts none of the items that it is about to cancel', async () => {
    const handler = jest.fn(() => NEVER);
    const { queue } = served(handler, {}, { capacity: 2 });
    const controller = new AbortController();
    const results = [...'abcde'].map((item) =>
      follow(queue.submit(item, { signal: controller.signal })),
    );
    controller.abort('cancelled');
    await tick();
    expect(results).toEqual(Array(5).fill(rejected('cancelled')));
    expect(handler).toHaveBeenCalledTimes(1);
  });

  test('after the end does nothing, and no listener is left on the signal', async () => {
    const { queue } = served(async (item) => item);
    const controller = new AbortController();
    await Promise.all([...'abc'].map((item) => queue.submit(item, { signal: controller.signal })));
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
    controller.abort();
    expect(queue.stats()).toMatchObject({ completed: 3, dropped: 0 });
  });
});

describe('submit$', () => {
  test('sends once for each subscription, and not before', () => {
    const { queue } = served((item) => [item]);
    const result$ = queue.submit$('a');
    expect(queue.stats().accepted).toBe(0);
    expect([record(result$).values, record(result$).values]).toEqual([['a'], ['a']]);
    expect(queue.stats().completed).toBe(2);
  });

  test('with take(1) cancels an item that has more to come, but not one that is done', async () => {
    const progress$ = new Subject();
    const { queue } = served((item) => (item === 'a' ? progress$ : Promise.resolve(item)));
    for (const item of 'ab') record(queue.submit$(item).pipe(take(1)));
    progress$.next(1);
    await tick();
    expect(queue.stats()).toMatchObject({ dropped: 1, completed: 1 });
  });

  test('lets its subscriber submit again, without growing the stack', async () => {
    const { queue } = served((item) => [item]);
    const send = (count) =>
      queue.submit$(count).subscribe({ complete: () => count < 5_000 && send(count + 1) });
    send(1);
    while (timers() > 0) await tick(1);
    expect(queue.stats().completed).toBe(5_000);
  });

  test("reports a handler's teardown that throws at a cancellation, and goes on", async () => {
    const handler = (item) => (item === 'a' ? new Observable(() => throwing('oops')) : [item]);
    const { queue, consumer } = served(handler);
    const first = record(queue.submit$('a'));
    queue.offer('b');
    first.unsubscribe();
    await tick(1);
    expect([consumer.values, unhandled.splice(0).length]).toEqual([['b'], 1]);
  });
});

describe('submit through a producer handle', () => {
  it("lets one queue's handler await another queue during a drain", async () => {
    const shutdown = new Shutdown();
    const first = new WorkQueue<number, number>({ capacity: 4, shutdown });
    const second = new WorkQueue<number, number>({ capacity: 1, shutdown });
    const handle = second.producer('first');
    void shutdown.spawn('second', () => second.consume(async (n) => n * 2));
    void shutdown.spawn('first', () =>
      first
        .consume((n) => (n % 2 ? handle.submit(n) : handle.submit$(n)), { concurrency: 3 })
        .pipe(finalize(handle.release)),
    );
    const answers = Promise.all([1, 2, 3, 4, 5, 6].map((n) => first.submit(n)));
    shutdown.request();

    expect(await answers).toEqual([2, 4, 6, 8, 10, 12]);
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { completed: 12 } });
  });

  it('is refused once the handle is released', async () => {
    const handle = new WorkQueue<number>({ capacity: 1 }).producer('done');
    handle.release();
    await expect(handle.submit(1)).rejects.toMatchObject({ code: 'QUEUE_CLOSED', item: 1 });
  });
});
