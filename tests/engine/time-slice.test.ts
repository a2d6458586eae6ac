// Stages whose handlers compute, and so compete with timers and with each other for the event loop.
import { Subject, merge, takeUntil } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, drainTimeout, pull } from 'rx-drain';
import { follow, record } from '../../marble-tests/helpers';
import { numbers, useCpuClock } from './cpu-clock';

const { spend, runUntil, timers } = useCpuClock();

/** The longest that busy stages may keep a timer or a signal waiting. */
const HEARD_WITHIN_MS = 20;

const handlers = {
  synchronous: (work) => (item) => void work(item),
  async: (work) => async (item) => void work(item),
};

function filledQueue(count, options = {}) {
  const queue = new WorkQueue({ capacity: count, ...options });
  for (const item of numbers(count)) queue.offer(item);
  return queue;
}

const stages = {
  queue: (count, handler) => filledQueue(count).consume(handler),
  pipeline: (count, handler) =>
    pull(numbers(count)).pipe(boundedConcatMap(handler, { capacity: 4 })),
};

/** Sets five timers in a row, and gives the most that one was late. */
async function worstDelay() {
  const delays = [];
  const set = () => {
    const dueAt = performance.now() + 13;
    setTimeout(() => delays.push(performance.now() - dueAt) < 5 && set(), 13);
  };
  set();
  await runUntil(() => delays.length === 5);
  return Math.max(...delays);
}

describe.each([
  ['queue', 'synchronous'],
  ['queue', 'async'],
  ['pipeline', 'synchronous'],
  ['pipeline', 'async'],
])('busy stages, each a %s with a handler that is %s,', (stage, kind) => {
  /** Starts stages whose items take 1 ms each. `handled` counts the items of each. */
  function startBusy(count, items) {
    const handled = numbers(count).map(() => 0);
    const results = numbers(count).map((at) => {
      const handler = handlers[kind](() => (spend(1), handled[at]++));
      return record(stages[stage](items, handler));
    });
    return { handled, stop: () => results.forEach((result) => result.unsubscribe()) };
  }

  test.each([
    [1, 500],
    [100, 60],
    [1_000, 30],
  ])('let a timer be heard when there are %d', async (count, items) => {
    const { handled, stop } = startBusy(count, items);
    const delay = await worstDelay();
    stop();
    expect(delay).toBeLessThanOrEqual(HEARD_WITHIN_MS);
    expect(Math.max(...handled)).toBeGreaterThan(0);
    expect(Math.min(...handled)).toBeLessThan(items);
  });

  test('let a timer be heard while Date.now is frozen', async () => {
    jest.spyOn(Date, 'now').mockReturnValue(0);
    const { handled, stop } = startBusy(1, 500);
    const delay = await worstDelay();
    stop();
    expect(handled[0]).toBeLessThan(500);
    expect(delay).toBeLessThanOrEqual(HEARD_WITHIN_MS);
  });

  test('are served in rotation', async () => {
    const { handled, stop } = startBusy(25, 200);
    await runUntil(() => performance.now() >= 1_000);
    stop();
    // An equal share is 40 items.
    expect(Math.min(...handled)).toBeGreaterThanOrEqual(20);
    expect(Math.max(...handled)).toBeLessThanOrEqual(60);
  });

  test('make room for a newcomer within one rotation', async () => {
    const { stop } = startBusy(10, 200);
    await runUntil(() => performance.now() >= 100);
    const joinedAt = performance.now();
    const newcomer = record(stages[stage](1, (item) => [item]));
    await runUntil(() => newcomer.values.length > 0);
    stop();
    expect(performance.now() - joinedAt).toBeLessThanOrEqual(10 * HEARD_WITHIN_MS);
  });

  test('all go on when those ahead of them in the rotation leave', async () => {
    const [leaving, staying] = [startBusy(5, 100), startBusy(5, 100)];
    await runUntil(() => performance.now() >= 50);
    leaving.stop();
    await runUntil(() => timers() === 0);
    staying.stop();
    expect(staying.handled).toEqual([100, 100, 100, 100, 100]);
  });
});

describe.each(Object.keys(handlers))('with a handler that is %s', (kind) => {
  test.each([200, 1_000])('%d busy queues end by the deadline, and lose nothing', async (count) => {
    const shutdown = new Shutdown({ graceMs: 500 });
    const queues = numbers(count).map(() => {
      const [finished, handedBack] = [[], []];
      const onAbandon = (items) => handedBack.push(...items.map(({ item }) => item));
      const queue = filledQueue(40, { shutdown, onAbandon });
      record(queue.consume(handlers[kind]((item) => (spend(1), finished.push(item)))));
      return { finished, handedBack };
    });
    const requestedAt = performance.now();
    const done = follow(shutdown.done);
    shutdown.request();
    await runUntil(() => done.state === 'resolved');

    expect(performance.now() - requestedAt).toBeLessThanOrEqual(500 + HEARD_WITHIN_MS);
    expect(done.value.outcome).toBe('timed-out');
    const fates = queues.map(({ finished, handedBack }) => [...finished, ...handedBack].join());
    expect(new Set(fates)).toEqual(new Set([numbers(40).join()]));
    expect(timers()).toBe(0);
  });

  describe.each([0, 1, 37, 300])('that turns from instant to 50 ms, %d items into a drain', (n) => {
    const [LIMIT_MS, ITEM_MS] = [120, 50];
    /** Each of the stop's own zero-delay timers takes 1 ms. */
    const LATEST_MS = LIMIT_MS + ITEM_MS + 5;

    const turningSlow = (request) =>
      handlers[kind]((item) => {
        if (item === 500) request();
        if (item >= 500 + n) spend(ITEM_MS);
      });

    test('a Shutdown is late by one item at most', async () => {
      const shutdown = new Shutdown({ graceMs: LIMIT_MS });
      const done = follow(shutdown.done);
      record(filledQueue(1_000, { shutdown }).consume(turningSlow(() => shutdown.request())));
      await runUntil(() => done.state === 'resolved');
      expect(performance.now()).toBeLessThanOrEqual(LATEST_MS);
      const { outcome, totals } = done.value;
      expect([outcome, totals.completed + totals.abandoned]).toEqual(['timed-out', 1_000]);
    });

    test('drainTimeout is late by one item at most, on a queue', async () => {
      const stop$ = new Subject();
      const queue = filledQueue(1_000);
      const results$ = queue.consume(turningSlow(() => (stop$.next(0), queue.close())));
      const result = record(results$.pipe(drainTimeout(stop$, LIMIT_MS)));
      await runUntil(() => result.end);
      expect(performance.now()).toBeLessThanOrEqual(LATEST_MS);
      expect(result.end.code).toBe('DRAIN_TIMEOUT');
    });

    test('drainTimeout is late by one item at most, on a pipeline', async () => {
      const stop$ = new Subject();
      const handler = turningSlow(() => stop$.next(0));
      // The first item waits for a timer, so that the buffer is full when the drain begins.
      const backlog = (item) => (item === 0 ? new Promise((go) => setTimeout(go)) : handler(item));
      const result = record(
        pull(numbers(2_000)).pipe(
          takeUntil(stop$),
          boundedConcatMap(backlog, { capacity: 1_000 }),
          drainTimeout(stop$, LIMIT_MS),
        ),
      );
      await runUntil(() => result.end);
      expect(performance.now()).toBeLessThanOrEqual(LATEST_MS);
      expect(result.end.code).toBe('DRAIN_TIMEOUT');
    });
  });
});

describe('in a slice that another stage has spent', () => {
  beforeEach(() => {
    const other = new WorkQueue({ capacity: 1 });
    record(other.consume(() => spend(10)));
    other.offer(0);
  });

  test("a new pipeline starts in its subscriber's call", () => {
    expect(record(stages.pipeline(3, (item) => [item])).values).toEqual([0, 1, 2]);
  });
});

test('handlers that keep a full queue full let a timer be heard', async () => {
  const queue = new WorkQueue({ capacity: 1 });
  let handled = 0;
  const handler = async () => {
    for (let turn = 0; turn < 10; turn++) await null;
    spend(1);
    if (++handled < 500) numbers(2).forEach((item) => queue.offer(item));
  };
  const result = record(queue.consume(handler, { concurrency: 8 }));
  queue.offer(0);
  const delay = await worstDelay();
  result.unsubscribe();
  expect(delay).toBeLessThanOrEqual(HEARD_WITHIN_MS);
});

test('one of several consumers reads on in the next slice, though the buffer is empty', async () => {
  const queue = new WorkQueue({ capacity: 1 });
  function* handler() {
    for (const step of numbers(50)) yield (spend(1), step);
  }
  const result = record(merge(queue.consume(handler), queue.consume(handler)));
  queue.offer(0);
  await runUntil(() => timers() === 0);
  expect(result.values).toEqual(numbers(50));
});

describe('an item that makes room, by starting one whose handler acts on the source,', () => {
  async function run(act, options = {}) {
    const source$ = new Subject<string>();
    const work$ = new Subject<never>();
    const started = [];
    const handle = (item) => {
      started.push(item);
      if (item === 'b') act(source$);
      return work$;
    };
    const result = record(source$.pipe(boundedConcatMap(handle, { capacity: 1, ...options })));
    source$.next('a');
    source$.next('b');
    spend(100);
    work$.complete();
    expect(started).toEqual(['a']);
    source$.next('c1');
    source$.complete();
    await runUntil(() => !!result.end);
    return [started.join(' '), result.end];
  }

  it('is not overtaken by the completion', async () => {
    expect(await run((source$) => source$.complete())).toEqual(['a b c1', 'complete']);
  });

  it('is not overtaken by the error', async () => {
    const error = new Error('source');
    expect(await run((source$) => source$.error(error))).toEqual(['a b c1', error]);
  });

  it("leaves the source's error as the cause of the handler's", async () => {
    const error = new Error('source');
    const [, end] = await run((source$) => {
      source$.error(error);
      throw new Error('handler');
    });
    expect(end.cause).toBe(error);
  });

  it('does not replace the newer item', async () => {
    const outcome = await run((source$) => source$.next('c2'), { latestBy: ([key]) => key });
    expect(outcome).toEqual(['a b c2', 'complete']);
  });
});

describe('an offer to a full queue whose worker is free, but out of time,', () => {
  function start(act, options = {}) {
    const queue = new WorkQueue<string>({ capacity: 1, ...options });
    const work$ = new Subject<never>();
    const started = [];
    const handle = (item) => {
      started.push(item);
      if (item === 'b') act(queue);
      return work$;
    };
    record(queue.consume(handle));
    queue.offer('a');
    queue.offer('b');
    const runOutOfTime = () => (spend(100), work$.complete(), expect(started).toEqual(['a']));
    const finish = () => runUntil(() => timers() === 0).then(() => started.join(' '));
    return { queue, runOutOfTime, finish };
  }

  test('does not replace a newer item that a handler offers meanwhile', async () => {
    const { queue, runOutOfTime, finish } = start((queue) => queue.offer('c2'), {
      latestBy: ([key]) => key,
    });
    runOutOfTime();
    expect(queue.offer('c1')).toBe('accepted');
    expect(await finish()).toBe('a b c2');
  });

  test('does not pass a sender that waits', async () => {
    const { queue, runOutOfTime, finish } = start(() => {});
    void queue.put('c');
    runOutOfTime();
    expect(queue.offer('d')).toBe('full');
    expect(await finish()).toBe('a b c');
  });

  test('gets in if the sender that waited has left', async () => {
    const { queue, runOutOfTime, finish } = start(() => {});
    queue.put$('x').subscribe().unsubscribe();
    runOutOfTime();
    expect(queue.offer('c')).toBe('accepted');
    expect(await finish()).toBe('a b c');
  });

  test('hears that a handler has closed the queue meanwhile', async () => {
    const { queue, runOutOfTime, finish } = start((queue) => queue.close());
    runOutOfTime();
    expect(queue.offer('c')).toBe('closed');
    expect(await finish()).toBe('a b');
  });
});

test('a pushed item starts at once, though the slice is spent', () => {
  const [source$, started] = [new Subject(), []];
  record(source$.pipe(boundedConcatMap((item) => void (started.push(item), spend(100)))));
  for (const item of numbers(3)) source$.next(item);
  expect(started).toEqual([0, 1, 2]);
});
