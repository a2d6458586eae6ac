import {
  Subject,
  catchError,
  concatMap,
  from,
  mergeMap,
  of,
  range,
  retry,
  switchMap,
  take,
  takeUntil,
  tap,
  throwError,
} from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
  drainTimeout,
  pull,
} from 'rx-drain';
import {
  abandonLog,
  brief,
  follow,
  forever,
  record,
  sleep,
  taking,
  throwing,
  useFakeClock,
} from '../../marble-tests/helpers';

const { tick, timers, unhandled, setTime } = useFakeClock();
const blocked = (capacity = 1) => boundedConcatMap(forever, { capacity });

describe('a handler', () => {
  test.each([
    ['nothing', () => {}, []],
    ['a promise', async (item) => item, [null]],
    ['a thenable', () => ({ then: (resolve) => resolve(1) }), [1]],
    ['an array', () => [1, undefined], [1, undefined]],
    ['an empty array', () => [], []],
    ['an Observable', () => of(1, 2), [1, 2]],
    ['an iterator', () => new Set([1, 2]).values(), [1, 2]],
    [
      'an async generator',
      async function* () {
        yield* [1, 2];
      },
      [1, 2],
    ],
    ['a web stream', () => new Blob(['a']).stream().pipeThrough(new TextDecoderStream()), ['a']],
  ])('may return %s', async (_, handler, expected) => {
    const values = [];
    await from([null, null])
      .pipe(boundedConcatMap(handler, { capacity: 1 }))
      .forEach((value) => values.push(value));
    expect(values).toEqual([...expected, ...expected]);
  });

  test.each([
    ['throws', throwing('boom')],
    ['rejects', () => Promise.reject('boom')],
    [
      'returns a generator that throws',
      function* () {
        yield 1;
        throw 'boom';
      },
    ],
    [
      'returns an async generator that throws',
      async function* () {
        yield 1;
        throw 'boom';
      },
    ],
  ])('that %s fails its item', async (_, handler) => {
    const onAbandon = jest.fn();
    const result = record(of('a').pipe(boundedConcatMap(handler, { capacity: 1, onAbandon })));
    await tick();
    expect(result.end).toBe('boom');
    expect(onAbandon.mock.calls).toEqual([[[{ item: 'a', state: 'failed', error: 'boom' }]]]);
  });

  test('that keeps its context is not told of the abort of a later item', () => {
    const contexts = [];
    const handler = (item, context) => {
      contexts.push(context);
      if (item === 'b') expect(context.signal.aborted).toBe(false);
      return item === 'd' ? forever() : [];
    };
    record(from('abcd').pipe(boundedConcatMap(handler, { capacity: 1 }))).unsubscribe();
    expect(contexts.map(({ index, signal }) => [index, signal.aborted])).toEqual([
      [0, false],
      [1, false],
      [2, false],
      [3, true],
    ]);
  });

  test('is told its index and attempt', async () => {
    const seen = [];
    const handler = (item, { index, attempt }) => {
      seen.push(`${item}${index}.${attempt}`);
      if (item === 'b' && attempt === 1) throw 'boom';
    };
    record(pull('abc').pipe(boundedConcatMap(handler, { capacity: 1, retry: { attempts: 2 } })));
    await tick(100);
    expect(seen).toEqual(['a0.1', 'b1.1', 'b1.2', 'c2.1']);
  });

  test('finishes both of its steps through a drain, with its signal untouched', async () => {
    const shutdown = new Shutdown();
    const steps = [];
    const handler = async (_, { signal }) => {
      steps.push(await sleep(10, 'debit'));
      shutdown.request();
      steps.push(await sleep(10, 'credit'), signal.aborted);
    };
    record(of(1).pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
    await tick(20);
    expect(steps).toEqual(['debit', 'credit', false]);
    expect((await shutdown.done).ok).toBe(true);
  });

  test("hears of an abort with the deadline's error, even if it reads its signal late", async () => {
    const contexts = [];
    const keep = (_, context) => (contexts.push(context), forever());
    const stages = [
      boundedMergeMap((item, context) => (item ? keep(item, context) : [0]), {
        capacity: 1,
        concurrency: 2,
      }),
      boundedConcatMap(keep, { capacity: 1 }),
    ];
    const result = record(of(0, 1).pipe(...stages, drainTimeout(of(0), 5)));
    await tick(6);
    expect(result.end).toMatchObject({ name: 'DrainTimeoutError', limitMs: 5 });
    expect(contexts.map(({ signal }) => signal.reason === result.end)).toEqual([true, true]);
  });

  test('has the iterable that it returns pulled under demand, and closed', async () => {
    const log = [];
    function* endless() {
      try {
        for (let i = 0; ; i++) yield log.push(i);
      } finally {
        log.push('closed');
      }
    }
    const onAbandon = abandonLog();
    const result = record(
      of('a').pipe(boundedConcatMap(endless, { capacity: 1, onAbandon }), blocked()),
    );
    await tick(5);
    result.unsubscribe();
    expect(log).toEqual([0, 1, 2, 'closed']);
    expect(onAbandon.calls).toEqual(['a interrupted']);
  });

  test('has an async generator closed that is interrupted between two values', async () => {
    const shutdown = new Shutdown();
    let closed = false;
    async function* slow() {
      try {
        yield sleep(10);
        yield 2;
      } finally {
        closed = true;
      }
    }
    record(of('a').pipe(boundedConcatMap(slow, { capacity: 1, shutdown })));
    shutdown.force();
    await tick(10);
    expect(closed).toBe(true);
    expect(brief((await shutdown.done).stages[0].abandonedItems)).toBe('a interrupted');
  });

  test('has the results that the next stage never took handed back', () => {
    const onAbandon = jest.fn();
    const stage = boundedBatchMap(() => [1, 2, 3, 4], { capacity: 2, size: 2, onAbandon });
    record(of('a', 'b').pipe(stage, blocked())).unsubscribe();
    expect(onAbandon).toHaveBeenCalledWith([
      { item: 'a', state: 'undelivered', results: [3, 4] },
      { item: 'b', state: 'undelivered', results: [] },
    ]);
  });

  test('has an endless synchronous Observable stopped by unsubscription', () => {
    const stage = boundedConcatMap(() => range(0, Infinity), { capacity: 1 });
    expect(record(of('a').pipe(stage, take(2))).values).toEqual([0, 1]);
  });

  test.each([
    ['nothing', undefined, { completed: 1 }],
    ['a promise', Promise.resolve(), { completed: 1 }],
    ['an Observable', of(1), { abandoned: 1 }],
  ])('may force the shutdown, and then return %s', async (_, returned, totals) => {
    const shutdown = new Shutdown();
    const handler = () => (shutdown.force(), returned);
    const result = record(of('a').pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
    expect(await shutdown.done).toMatchObject({
      outcome: 'forced',
      totals: { accepted: 1, ...totals },
    });
    expect(result).toMatchObject({ values: [], end: { code: 'DRAIN_ABORTED' } });
  });
});

describe('a promise that ignores its signal', () => {
  const settling = { resolves: () => sleep(100), rejects: () => sleep(100).then(throwing('late')) };

  test.each([
    ['resolves', settling.resolves, '', 101],
    ['rejects', settling.rejects, 'a interrupted', 101],
    ['hangs', forever, 'a running', 212],
  ])('and %s after the deadline is counted once', async (_, handler, handedBack, doneBy) => {
    const shutdown = new Shutdown({ graceMs: 10, cleanupMs: 400 });
    const done = follow(shutdown.done);
    const result = record(of('a').pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
    shutdown.request();
    await tick(11);
    expect(result.end.code).toBe('DRAIN_TIMEOUT');
    await tick(88);
    expect(done.state).toBe('pending');
    await tick(doneBy - 99);
    expect(brief(done.value.stages[0].abandonedItems)).toBe(handedBack);
    expect(done.value.totals).toMatchObject({
      running: 0,
      completed: handedBack ? 0 : 1,
      abandoned: handedBack ? 1 : 0,
    });
    expect(timers()).toBe(0);
  });

  test('and succeeds too late for the next stage is undelivered', async () => {
    const shutdown = new Shutdown();
    record(
      of('a').pipe(
        boundedConcatMap(() => sleep(9, 'r'), { capacity: 1, shutdown }),
        blocked(),
      ),
    );
    shutdown.force();
    await tick(9);
    const abandonedItems = (await shutdown.done).stages.flatMap((stage) => stage.abandonedItems);
    expect(abandonedItems).toEqual([{ item: 'a', state: 'undelivered', results: ['r'] }]);
  });

  test.each(Object.entries(settling))(
    'and %s after unsubscription is handed back at once',
    async (_, handler) => {
      const onAbandon = abandonLog();
      record(of('a').pipe(boundedConcatMap(handler, { capacity: 1, onAbandon }))).unsubscribe();
      expect(onAbandon.calls).toEqual(['a running']);
      await tick(100);
      expect(onAbandon.calls).toEqual(['a running']);
    },
  );

  test.each(Object.entries(settling))(
    'and %s after its timeout keeps its slot till then',
    async (_, slow) => {
      const log = [];
      const handler = (item, { attempt, signal }) => {
        log.push(`${item}${attempt} at ${Date.now()}`);
        signal.onabort = () => log.push(signal.reason.code);
        return item === 'a' ? slow() : undefined;
      };
      const deadLetter = (item, error) => log.push(`${item} ${error.name} at ${Date.now()}`);
      const policy = { timeoutMs: 10, retry: { attempts: 2, delayMs: 5 }, deadLetter };
      const result = record(
        of('a', 'b').pipe(boundedConcatMap(handler, { capacity: 1, ...policy })),
      );
      await tick(300);
      expect(log).toEqual([
        'a1 at 0',
        'HANDLER_TIMEOUT',
        'a2 at 100',
        'HANDLER_TIMEOUT',
        'a HandlerTimeoutError at 111',
        'b1 at 200',
      ]);
      expect(result).toMatchObject({ values: [], end: 'complete' });
    },
  );
});

describe("timeoutMs counts an iterable's own time", () => {
  const timed = (handler) => boundedConcatMap(handler, { capacity: 1, timeoutMs: 20 });

  test('and not its wait for the next stage', async () => {
    const slow = boundedConcatMap(taking(30), { capacity: 1 });
    const result = record(
      of(1).pipe(
        timed(() => [...'abcd'].values()),
        slow,
      ),
    );
    await tick(120);
    expect(result).toMatchObject({ values: [...'abcd'], end: 'complete' });
  });

  test.each([
    [
      'async',
      async function* () {
        for (;;) yield sleep(8);
      },
      2,
    ],
    [
      'sync',
      function* () {
        for (;;) yield setTime(Date.now() + 8);
      },
      3,
    ],
  ])('summed over its values: %s', async (_, handler, count) => {
    const result = record(of(1).pipe(timed(handler)));
    await tick(50);
    expect([result.values.length, result.end.code]).toEqual([count, 'HANDLER_TIMEOUT']);
  });
});

describe('deadLetter', () => {
  test.each([
    ['resolves in time', () => sleep(9), '', 1],
    ['rejects', () => sleep(9).then(throwing('full')), 'a interrupted', 0],
    ['hangs', forever, 'a running', 0],
  ])('that is under way at an abort and %s', async (_, deadLetter, handedBack, failed) => {
    const shutdown = new Shutdown();
    record(of('a').pipe(boundedConcatMap(throwing('boom'), { capacity: 1, shutdown, deadLetter })));
    shutdown.force();
    await tick(501);
    const [stage] = (await shutdown.done).stages;
    expect([brief(stage.abandonedItems), stage.failed]).toEqual([handedBack, failed]);
  });

  test('takes a huge batch without growing the stack', () => {
    const dead = [];
    const options = { capacity: 50_000, size: 50_000, deadLetter: (item) => dead.push(item) };
    const result = record(range(0, 50_000).pipe(boundedBatchMap(throwing('boom'), options)));
    expect([dead.length, result.end]).toEqual([50_000, 'complete']);
  });

  test("that fails leaves the handler's error on the item", async () => {
    const onAbandon = jest.fn();
    const options = { capacity: 1, onAbandon, deadLetter: () => Promise.reject('full') };
    const result = record(of('a').pipe(boundedConcatMap(throwing('boom'), options)));
    await tick();
    expect(result.end).toBe('full');
    expect(onAbandon).toHaveBeenCalledWith([{ item: 'a', state: 'failed', error: 'boom' }]);
  });
});

describe('a source that fails', () => {
  const failingAfter = function* (count) {
    for (let i = 0; i < count; i++) yield i;
    throw 'source';
  };

  test('with 100 items queued has them completed first', async () => {
    const result = record(
      pull(failingAfter(101)).pipe(boundedConcatMap(taking(1), { capacity: 200 })),
    );
    await tick(101);
    expect([result.values.length, result.end]).toEqual([101, 'source']);
  });

  test("stays visible behind a handler's error", async () => {
    const handler = () => sleep(1).then(throwing('handler'));
    const shutdown = new Shutdown();
    const [alone, jobs, supervised] = [
      [boundedConcatMap(handler, { capacity: 9 })],
      [boundedBuffer({ capacity: 9 }), concatMap((job) => job.run(handler))],
      [boundedConcatMap(handler, { capacity: 9, shutdown })],
    ].map((operators) => record(pull(failingAfter(2)).pipe(...operators)));
    await tick(1);
    shutdown.request();
    const both = {
      errors: ['handler', 'source'],
      cause: 'source',
      message: expect.stringMatching(/handler failed/),
    };
    expect([alone.end, jobs.end, supervised.end]).toMatchObject([both, both, 'handler']);
    expect((await shutdown.done).stages[0].errors).toEqual(['source', 'handler']);
  });
});

describe('a job', () => {
  const totalsOf = async (operators, options = {}) => {
    const shutdown = new Shutdown();
    const onAbandon = abandonLog();
    const result = record(
      pull('abc').pipe(
        boundedBuffer({ capacity: 3, shutdown, onAbandon, ...options }),
        ...operators,
      ),
    );
    await tick(600);
    shutdown.request();
    return { ...result, ...(await shutdown.done).totals, handedBack: onAbandon.calls };
  };
  const failB = (item) => (item === 'b' ? throwError(() => 'boom') : [item]);

  test('whose error is caught is handed back as failed, and the stream goes on', async () => {
    const result = await totalsOf([
      concatMap((job) => job.run(failB).pipe(catchError((error) => [error]))),
    ]);
    expect(result).toMatchObject({
      values: ['a', 'boom', 'c'],
      completed: 2,
      failed: 1,
      handedBack: ['b failed'],
    });
  });

  test('is settled once, by whatever comes first', async () => {
    const handler = jest.fn();
    const settleTwice = (job) => {
      if (job.value === 'b') job.fail('boom');
      job.done();
      job.fail('again');
      return job.run(handler).pipe(catchError((error) => [error]));
    };
    const result = await totalsOf([concatMap(settleTwice)], { retry: { attempts: 3 } });
    expect(result).toMatchObject({ values: ['boom'], end: 'complete', completed: 2, failed: 1 });
    expect(handler).not.toHaveBeenCalled();
  });

  test('that is completed has no hold on the next item', () => {
    const { values: jobs } = record(pull('ab').pipe(boundedBuffer({ capacity: 1 })));
    jobs[0].done();
    jobs[0].done();
    jobs[0].fail('boom');
    const late = record(jobs[0].run(() => ['ran']));
    const running = record(jobs[1].run(throwing('boom')));
    expect([late.values, late.end, running.end]).toEqual([[], 'complete', 'boom']);
    expect(jobs[0].signal).not.toBe(jobs[1].signal);
    expect(record(jobs[0].run(() => ['ran'])).end).toBe('complete');
  });

  test('that is being run is settled by the run alone', async () => {
    const result = await totalsOf([
      concatMap((job) => job.run((item) => (job.fail('no'), sleep(1, item)))),
    ]);
    expect(result).toMatchObject({ values: ['a', 'b', 'c'], completed: 3 });
  });

  test('repeats its error to a stock retry, and does not swallow it', async () => {
    const result = await totalsOf([concatMap((job) => job.run(failB).pipe(retry(2)))]);
    expect(result).toMatchObject({ values: ['a'], end: 'boom', failed: 1 });
  });

  test('that is failed by hand goes to deadLetter', async () => {
    const deadLetter = jest.fn((item) => (item === 'b' ? Promise.reject('full') : undefined));
    const result = await totalsOf([tap((job) => job.fail('boom'))], { deadLetter });
    expect(deadLetter.mock.calls).toEqual([
      ['a', 'boom'],
      ['b', 'boom'],
    ]);
    expect(result).toMatchObject({ end: 'full', failed: 2, handedBack: ['b failed, c queued'] });
  });

  test('whose run is unsubscribed is interrupted, and the stream goes on', async () => {
    const result = await totalsOf([switchMap((job) => job.run(taking(5)))], { concurrency: 3 });
    expect(result).toMatchObject({
      values: ['c'],
      end: 'complete',
      handedBack: ['a interrupted', 'b interrupted'],
    });
  });

  test('whose stage is gone fails its run, started or not', async () => {
    const started = await totalsOf([take(1), mergeMap((job) => job.run(taking(5)))]);
    const unstarted = await totalsOf([
      take(1),
      mergeMap((job) => taking(5)(job)),
      mergeMap((job) => job.run(taking(5))),
    ]);
    for (const result of [started, unstarted]) {
      expect(result).toMatchObject({
        values: [],
        end: { code: 'DRAIN_ABORTED' },
        handedBack: ['a interrupted'],
      });
    }
  });

  test('held by hand hears of the abort through its signal', () => {
    const onAbandon = abandonLog();
    const result = record(of('a').pipe(boundedBuffer({ capacity: 1, onAbandon })));
    const [{ signal }] = result.values;
    expect(signal.aborted).toBe(false);
    result.unsubscribe();
    expect([signal.reason.code, onAbandon.calls]).toEqual(['DRAIN_ABORTED', ['a running']]);
  });
});

describe('a callback that throws', () => {
  test.each([
    ['onDrop', { overflow: 'drop-newest', onDrop: throwing('bug') }, taking(5)],
    [
      'onAbandon',
      { overflow: 'drop-oldest', onAbandon: throwing('bug') },
      () => sleep(1).then(throwing('boom')),
    ],
    [
      'retry.when',
      { overflow: 'drop-newest', retry: { attempts: 2, when: throwing('bug') } },
      () => sleep(1).then(throwing('boom')),
    ],
  ])('is reported, and the ledger balances: %s', async (name, options, handler) => {
    const shutdown = new Shutdown();
    record(of(1, 2, 3).pipe(boundedConcatMap(handler, { capacity: 1, ...options })));
    record(
      of(1, 2, 3).pipe(
        boundedConcatMap(handler, { capacity: 1, name: 'save', shutdown, ...options }),
      ),
    );
    shutdown.request();
    await tick(10);
    const { totals, problems, ok } = await shutdown.done;
    expect(unhandled.splice(0)).toEqual(['bug']);
    expect(problems).toEqual([
      { kind: 'callback', name: `save/${name}`, state: 'failed', error: 'bug' },
    ]);
    expect(totals.completed + totals.failed + totals.dropped + totals.abandoned).toBe(
      totals.accepted,
    );
    expect(ok).toBe(false);
  });

  test('fails its item: key', () => {
    const deadLetter = jest.fn();
    const key = (item) => item.id;
    const stage = boundedMergeMap((item) => [item.id], {
      capacity: 1,
      concurrency: 1,
      key,
      deadLetter,
    });
    expect(record(of({ id: 1 }, null, { id: 2 }).pipe(stage)).values).toEqual([1, 2]);
    expect(deadLetter.mock.calls).toEqual([[null, expect.any(TypeError)]]);
  });

  test('refuses its item and stops the source: sizeOf', () => {
    const onDrop = jest.fn();
    const options = {
      capacity: 9,
      maxBytes: 9,
      sizeOf: (item) => item.length,
      onDrop,
      overflow: 'drop-newest',
    };
    const result = record(
      of('a', 'far too large', 'b', 7, 'c').pipe(boundedConcatMap((item) => [item], options)),
    );
    expect(result.values).toEqual(['a', 'b']);
    expect(result.end.message).toBe(
      "sizeOf's result must be a whole number of at least 0; got undefined.",
    );
    expect(onDrop.mock.calls).toEqual([['far too large'], [7]]);
  });
});

describe('the loop', () => {
  const slowFirst = (item) => (item === 0 ? sleep(1) : [item]);

  test.each([
    ['boundedConcatMap', (options) => [boundedConcatMap(slowFirst, options)]],
    [
      'boundedBuffer',
      (options) => [boundedBuffer(options), concatMap((job) => job.run(slowFirst))],
    ],
  ])('of %s drains 100,000 synchronous items behind a slow one', async (_, operators) => {
    const result = record(range(0, 100_001).pipe(...operators({ capacity: 100_000 })));
    await tick(1);
    expect([result.values.length, result.end]).toEqual([100_001, 'complete']);
  });

  test('takes items that its own handler pushes, in order', () => {
    const source$ = new Subject();
    const handler = (n) => (n < 3 && source$.next(n + 1), [n]);
    const result = record(source$.pipe(boundedConcatMap(handler, { capacity: 1 })));
    source$.next(0);
    expect(result.values).toEqual([0, 1, 2, 3]);
  });

  test('stops a synchronous source that overflows', () => {
    const result = record(
      range(0, Infinity).pipe(boundedConcatMap(() => sleep(1), { capacity: 1 })),
    );
    return tick(2).then(() => expect(result.end).toMatchObject({ code: 'QUEUE_FULL', item: 2 }));
  });

  /** Each item takes a millisecond of the clock, in which no timer can fire. */
  const busy = (item) => (setTime(Date.now() + 1), [item]);

  test.each([
    [
      'a pulled source',
      () => pull(Array(100).keys()).pipe(boundedConcatMap(busy, { capacity: 4 })),
    ],
    ['an unpaced pull', () => pull(Array(100).keys(), { demand: null }).pipe(concatMap(busy))],
    [
      "a handler's iterable",
      () =>
        pull([1]).pipe(
          boundedConcatMap(() => Array(100).keys(), { capacity: 1 }),
          concatMap(busy),
        ),
    ],
  ])('yields to the event loop about every 10 ms under %s', async (_, pipeline) => {
    const result = record(pipeline());
    expect(result.values.length).toBeGreaterThanOrEqual(4);
    expect(result.values.length).toBeLessThanOrEqual(12);
    await tick(50);
    expect([result.values, result.end]).toEqual([[...Array(100).keys()], 'complete']);
  });

  test('never yields under a push source, which would overflow', () => {
    const result = record(range(0, 100).pipe(boundedConcatMap(busy, { capacity: 1 })));
    expect([result.values.length, result.end]).toEqual([100, 'complete']);
  });

  test('holds no timer while it is idle, or after its end', async () => {
    const source$ = new Subject();
    const policy = { rate: { limit: 1, perMs: 50 }, timeoutMs: 50, size: 2, lingerMs: 5 };
    const stop$ = new Subject();
    const result = record(
      source$.pipe(
        takeUntil(stop$),
        boundedBatchMap(() => {}, { capacity: 2, ...policy }),
      ),
    );
    expect(timers()).toBe(0);
    source$.next(1);
    await tick(6);
    expect(timers()).toBe(0);
    source$.next(2);
    result.unsubscribe();
    expect(timers()).toBe(0);
  });

  test.each([1, 3])('yields under handlers that each offer %i more items', async (count) => {
    const queue = new WorkQueue({ capacity: 2 });
    const handler = async (item) => {
      await busy(item);
      for (let i = 0; i < count && queue.stats().completed < 100; i++) queue.offer(item);
    };
    record(queue.consume(handler, { concurrency: 3 }));
    queue.offer(0);
    await new Promise(setImmediate);
    expect(queue.stats().completed).toBeLessThan(20);
    await tick(100);
    expect(queue.stats().completed).toBeGreaterThanOrEqual(100);
  });

  test.each([
    ['quick', busy, 50],
    ['slow', forever, 2 + 8],
  ])('refuses no more of a burst for %s handlers when its time is spent', (_, handler, room) => {
    const queue = new WorkQueue({ capacity: 2 });
    record(queue.consume(handler, { concurrency: 8 }));
    for (let item = 0; item < 50; item++) {
      queue.offer(item);
      setTime(Date.now() + 10);
    }
    expect(queue.stats().accepted).toBe(room);
  });

  test('keeps its rate when the clock is set back', async () => {
    setTime(1e9);
    const result = record(
      of(1, 2).pipe(
        boundedConcatMap((item) => [item], { capacity: 1, rate: { limit: 1, perMs: 50 } }),
      ),
    );
    setTime(0);
    await tick(50);
    expect(result.values).toEqual([1, 2]);
  });
});
