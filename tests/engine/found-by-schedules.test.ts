import {
  NEVER,
  Subject,
  bufferTime,
  concat,
  debounceTime,
  of,
  take,
  takeUntil,
  tap,
  throwError,
} from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, boundedMergeMap, broadcast, pull } from 'rx-drain';
import { brief, forever, record, sleep, throwing, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();
const echo = (item) => [item];

afterEach(() => jest.restoreAllMocks());

describe('broadcast', () => {
  it('needs no stage after it', () => {
    const branch = () => boundedConcatMap(echo, { capacity: 1 });
    const result = record(of('a').pipe(broadcast(branch(), branch())));
    expect([result.values, result.end]).toEqual([['a', 'a'], 'complete']);
  });

  it('reads no further while a branch that has refused an item drains', async () => {
    const slow = boundedConcatMap(() => sleep(1), { capacity: 4, maxBytes: 5, sizeOf: Number });
    const result = record(
      pull([1, 9, 2, 3]).pipe(broadcast(boundedConcatMap(echo, { capacity: 1 }), slow)),
    );
    await tick(5);
    expect([result.values.filter(Boolean), result.end.code]).toEqual([[1, 9], 'ITEM_TOO_LARGE']);
  });

  it("gives an item to every branch before one's onDrop can stop the source", async () => {
    const shutdown = new Shutdown();
    const source$ = new Subject<string>();
    const result = record(
      source$.pipe(
        takeUntil(shutdown.requested$),
        broadcast(
          boundedConcatMap(() => sleep(1), {
            capacity: 1,
            overflow: 'drop-newest',
            onDrop: () => shutdown.request(),
          }),
          boundedConcatMap(echo, { capacity: 1 }),
        ),
      ),
    );
    for (const item of 'abc') source$.next(item);
    await tick(5);
    expect(result.values.filter(Boolean)).toEqual(['a', 'b', 'c']);
  });
});

it('keeps the results of a dead-lettered item behind an older one that waits for its key', async () => {
  const options = { capacity: 3, concurrency: 2, ordered: true, key: ([key]) => key };
  const result = record(
    of('a1', 'a2', 'b1').pipe(
      boundedMergeMap(
        (item) =>
          item === 'b1'
            ? concat(
                of(item),
                throwError(() => 'bad'),
              )
            : sleep(5, item),
        { ...options, deadLetter() {} },
      ),
    ),
  );
  await tick(20);
  expect(result.values).toEqual(['a1', 'a2', 'b1']);
});

it('lets one of two consumers go on after a spent time slice, though nothing is queued', async () => {
  const queue = new WorkQueue<string>({ capacity: 1 });
  function* compute() {
    jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 20);
    yield* Array(100).keys();
  }
  const results = [record(queue.consume(compute)), record(queue.consume(compute))];
  queue.offer('a');
  await tick(50);
  expect(results.flatMap(({ values }) => values)).toHaveLength(100);
});

describe('a handler that is still at work at the deadline', () => {
  const stuck = boundedConcatMap(() => NEVER, { capacity: 1 });

  it.each([
    ['pull', () => pull('abc').pipe(stuck)],
    ['a nested stage', () => NEVER.pipe(stuck)],
  ])('gets no advice to gate %s that it returned', async (_, handler) => {
    const warn = jest.spyOn(console, 'warn').mockImplementation(() => {});
    const shutdown = new Shutdown({ graceMs: 5 });
    const result = record(of(1).pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
    shutdown.request();
    await tick(10);
    expect(result.end.code).toBe('DRAIN_TIMEOUT');
    expect(warn).not.toHaveBeenCalled();
  });
});

describe('a checkpoint', () => {
  it('does not pass an item whose result an abort cuts off in mid-emission', async () => {
    const queue = new WorkQueue<string>({ onAbandon() {} });
    const onCheckpoint = jest.fn();
    record(
      queue
        .consume((item) => sleep(1, item), { onCheckpoint })
        .pipe(
          tap(() => queue.abort()),
          boundedConcatMap(echo),
        ),
    );
    const answer = queue.submit('a').catch((error) => error);
    await tick(5);
    expect((await answer).code).toBe('DRAIN_ABORTED');
    expect(onCheckpoint).not.toHaveBeenCalled();
  });

  it('does not pass a submitted item whose deadLetter fails', async () => {
    const queue = new WorkQueue<string>({ onAbandon() {} });
    const onCheckpoint = jest.fn();
    record(queue.consume(throwing('bad'), { deadLetter: throwing('worse'), onCheckpoint }));
    const answer = queue.submit('a').catch((error) => error);
    await tick(5);
    expect(await answer).toBe('bad');
    expect(onCheckpoint).not.toHaveBeenCalled();
  });

  it('is not cut off by a phase limit while it is being saved', async () => {
    const shutdown = new Shutdown({ phaseLimitsMs: { consumers: 5 } });
    const events: string[] = [];
    const onCheckpoint = () => sleep(10).then(() => events.push('saved'));
    shutdown.defer('database', () => events.push('closed'));
    record(of('a').pipe(boundedConcatMap(echo, { shutdown, onCheckpoint })));
    shutdown.request();
    await tick(20);
    expect(events).toEqual(['saved', 'closed']);
    expect((await shutdown.done).outcome).toBe('timed-out');
  });
});

describe('it is no planned end, and so the report is not ok,', () => {
  async function reportOf(shutdown: Shutdown) {
    await tick(5);
    shutdown.request();
    await tick(10_000);
    return shutdown.done;
  }

  it("when a later stage's until cuts off a stage in mid-emission", async () => {
    const shutdown = new Shutdown();
    const until = new Subject<void>();
    record(
      of('a', 'b').pipe(
        boundedConcatMap((item) => sleep(1, item), { shutdown, onAbandon() {} }),
        boundedConcatMap(() => (until.next(), []), { until }),
      ),
    );
    expect(await reportOf(shutdown)).toMatchObject({ ok: false, totals: { abandoned: 1 } });
  });

  it('when work is still running after a take', async () => {
    const shutdown = new Shutdown();
    const handler = (item) => (item === 'a' ? sleep(1, item) : forever());
    record(
      of('a', 'b').pipe(
        boundedMergeMap(handler, { concurrency: 2, shutdown, onAbandon() {} }),
        take(1),
      ),
    );
    expect(await reportOf(shutdown)).toMatchObject({ ok: false, totals: { abandoned: 1 } });
  });
});

describe('an operator between stages that stops the pipeline', () => {
  it('has the result in its hands listed in the report', async () => {
    const stop$ = new Subject<void>();
    const shutdown = new Shutdown();
    record(
      of('a').pipe(
        boundedConcatMap((item) => sleep(1, `result of ${item}`), { shutdown }),
        tap(() => stop$.next()),
        boundedConcatMap(echo),
        takeUntil(stop$),
      ),
    );
    await tick(5);
    shutdown.request();
    const { stages } = await shutdown.done;
    expect(brief(stages.flatMap(({ abandonedItems }) => abandonedItems))).toBe(
      'result of a failed',
    );
  });

  it.each([
    ['a gate', (source$, shutdown) => source$.pipe(takeUntil(shutdown.requested$))],
    [
      'a stage',
      (source$, shutdown) => source$.pipe(takeUntil(shutdown.requested$), boundedConcatMap(echo)),
    ],
  ])(
    'does not have %s complete into a bufferTime that is between two buffers',
    async (_, start) => {
      jest.spyOn(console, 'warn').mockImplementation(() => {});
      const shutdown = new Shutdown();
      const source$ = new Subject<string>();
      const result = record(
        start(source$, shutdown).pipe(
          debounceTime(20),
          bufferTime(10),
          tap(() => shutdown.request()),
          boundedConcatMap((items: string[]) => items),
        ),
      );
      source$.next('a');
      await tick(50);
      expect([result.values, result.end]).toEqual([['a'], 'complete']);
    },
  );
});

describe('latestBy with key', () => {
  it.each([
    ['without groups', {}],
    ['under groups', { group: () => 'all' }],
  ])('keeps the place of a replacement that has another key, %s', async (_, options) => {
    const queue = new WorkQueue<string>({ ...options, latestBy: ([topic]) => topic });
    const started = [];
    const handle = (item) => (started.push(item), sleep(10));
    record(queue.consume(handle, { concurrency: 3, key: ([, key]) => key }));
    for (const item of ['aX', 'bY', 'cX', 'dY', 'eY']) queue.put(item);
    await tick(1);
    for (const item of ['cY', 'dY again']) queue.put(item);
    await tick(50);
    expect(started).toEqual(['aX', 'bY', 'cY', 'dY again', 'eY']);
  });

  it.each(['bX again', 'bQ'])(
    'gives %s the place in its group of an item that waited for its key',
    async (replacement) => {
      const queue = new WorkQueue<string>({ group: () => 'all', latestBy: ([topic]) => topic });
      const started = [];
      const handle = (item) => (started.push(item), sleep(10));
      record(queue.consume(handle, { concurrency: 2, key: ([, key]) => key }));
      for (const item of ['aX', 'bX', 'cY', 'dZ', 'eW']) queue.put(item);
      await tick(1);
      queue.put(replacement);
      await tick(50);
      expect(started).toEqual(['aX', 'cY', replacement, 'dZ', 'eW']);
    },
  );
});

test('an offer that makes room does not share that place with a paced feed', async () => {
  const queue = new WorkQueue({ capacity: 1 });
  const queued = [];
  // This timer fires before that of the rate, which is due at the same moment.
  setTimeout(() => queued.push(queue.offer('offered'), queue.stats().queued), 2);
  const { values } = record(queue.consume(echo, { rate: { limit: 1, perMs: 2 } }));
  record(queue.feed([1, 2, 3]));
  await tick(10);
  expect([queued, values]).toEqual([
    ['accepted', 1],
    [1, 2, 'offered', 3],
  ]);
});
