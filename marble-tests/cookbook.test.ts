// Each test here imports only RxJS and rx-drain, so it can be pasted into a project as it is.
// One character is one millisecond. In `stop`, r requests the shutdown and f forces it.
import { concatMap, map, takeUntil, timer } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { Shutdown, WorkQueue, boundedBatchMap, boundedConcatMap, pull, withAck } from 'rx-drain';
import { expectShutdown, sweepShutdown } from 'rx-drain/testing';

describe("with RxJS's own TestScheduler", () => {
  test('a producer waits while the queue is full', () => {
    new TestScheduler((actual, expected) => expect(actual).toEqual(expected)).run(
      ({ cold, expectObservable }) => {
        const source$ = cold('abc');
        const accepted = '    ab--c';
        const output = '      ----a---b---c';

        const queue = new WorkQueue<string>({ capacity: 1 });
        const accepted$ = source$.pipe(concatMap((x) => queue.put$(x).pipe(map(() => x))));

        expectObservable(queue.consume((x) => cold('----(x|)', { x }))).toBe(output);
        expectObservable(accepted$).toBe(accepted);
      },
    );
  });

  test('a stop ends the input, and drains what was accepted', () => {
    new TestScheduler((actual, expected) => expect(actual).toEqual(expected)).run(
      ({ cold, hot, expectObservable, expectSubscriptions }) => {
        const source$ = hot('ab-----c');
        const stop$ = hot('  --r');
        const input = '      ^-!';
        const output = '     ---a--(b|)';

        const shutdown = new Shutdown();
        stop$.subscribe(() => shutdown.request());
        const saved$ = source$.pipe(
          takeUntil(shutdown.requested$),
          boundedConcatMap((x) => cold('---(x|)', { x })),
        );

        expectObservable(saved$).toBe(output);
        expectSubscriptions(source$.subscriptions).toBe(input);
      },
    );
  });

  test('the deadline fails a stream that is too slow', () => {
    new TestScheduler((actual, expected) => expect(actual).toEqual(expected)).run(
      ({ cold, hot, expectObservable }) => {
        const source$ = hot('ab');
        const stop$ = hot('  --r');
        const output = '     ----a-#';

        const shutdown = new Shutdown({ graceMs: 4, logger: { info() {}, warn() {} } });
        stop$.subscribe(() => shutdown.request());
        const saved$ = source$.pipe(
          takeUntil(shutdown.requested$),
          boundedConcatMap((x) => cold('----(x|)', { x })),
        );

        const error = expect.objectContaining({ code: 'DRAIN_TIMEOUT' });
        expectObservable(saved$).toBe(output, undefined, error);
      },
    );
  });
});

describe('with expectShutdown', () => {
  test('a full queue refuses a waiting put at the stop, unless its producer holds a handle', () => {
    expectShutdown(
      ({ source$, work }) => {
        const queue = new WorkQueue<string>({ capacity: 1 });
        const producer = queue.producer('import');
        source$.subscribe({
          next: (item) => (item === 'c' ? producer : queue).put$(item).subscribe({ error() {} }),
          complete: () => producer.release(),
        });
        return queue.consume(work);
      },
      {
        source: '   abcd|',
        work: '     ------|',
        stop: '     -----r',
        accepted: ' ab----c',
        refused: '  -----d',
        completed: '------a-----b-----c',
        report: { ok: true },
      },
    );
  });

  test('an empty queue stops at once', () => {
    expectShutdown(({ work }) => new WorkQueue<string>().consume(work), {
      stop: '  ---r',
      output: '---|',
      report: { ok: true, durationMs: 0 },
    });
  });

  test('a producer handle that is left open holds the stop until its deadline', () => {
    expectShutdown(
      ({ work }) => {
        const queue = new WorkQueue<string>({ name: 'mail' });
        queue.producer('digest');
        return queue.consume(work);
      },
      {
        graceMs: 5,
        stop: '  --r',
        output: '-------#',
        report: {
          outcome: 'timed-out',
          problems: [{ kind: 'producer', name: 'mail/digest', state: 'open' }],
        },
      },
    );
  });

  test('a consumer that is slower than the deadline hands the rest back', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(takeUntil(shutdown.requested$), boundedConcatMap(work)),
      {
        graceMs: 5,
        source: '   abc',
        work: '     -----|',
        stop: '     ---r',
        completed: '-----a',
        abandoned: '--------(bc)',
        error: { code: 'DRAIN_TIMEOUT' },
      },
    );
  });

  test('a failing task requests the stop, and the rest drains', () => {
    expectShutdown(
      ({ shutdown, source$, work, cold }) => {
        void shutdown.spawn('heartbeat', () => cold('--#'));
        return source$.pipe(takeUntil(shutdown.requested$), boundedConcatMap(work));
      },
      {
        source: 'ab--c',
        work: '  ---|',
        output: '---a--(b|)',
        report: { ok: false, problems: [{ name: 'heartbeat', state: 'failed' }] },
      },
    );
  });

  test('a retry goes on during the drain', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(
          takeUntil(shutdown.requested$),
          boundedConcatMap(work, { retry: { attempts: 2, delayMs: 4 } }),
        ),
      {
        source: '   a',
        work: ['--#', '--|'],
        stop: '     -r',
        backedOff: '--a',
        retried: '  ------a',
        completed: '--------a',
        report: { ok: true },
      },
    );
  });

  test('a part batch starts at the stop, without waiting to fill', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(takeUntil(shutdown.requested$), boundedBatchMap(work, { size: 10 })),
      {
        source: 'a-b',
        work: '  --|',
        stop: '  ----r',
        output: '------(x|)',
        values: { x: ['a', 'b'] },
      },
    );
  });

  test('a forced stop skips the rest of the grace period', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(takeUntil(shutdown.requested$), boundedConcatMap(work)),
      {
        source: '   abc',
        work: '     ---|',
        stop: '     ---r-f',
        completed: '---a',
        abandoned: '-----(bc)',
        report: { outcome: 'forced', durationMs: expect.any(Number) },
      },
    );
  });

  test('two stages drain in order', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(
          takeUntil(shutdown.requested$),
          boundedConcatMap(work, { name: 'parse' }),
          boundedConcatMap(work, { name: 'save' }),
        ),
      {
        source: '              ab--c',
        work: '                ---|',
        stop: '                --r',
        stages: {
          parse: { completed: '---a--b' },
          save: { completed: ' ------a--b' },
        },
      },
    );
  });

  test('a message is acknowledged when it is done, and given back if it fails or is too late', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(
          takeUntil(shutdown.requested$),
          withAck({ ack: (_message) => {}, nack: (_message, _reason) => {} }),
          boundedConcatMap(work),
        ),
      {
        graceMs: 5,
        source: 'abc',
        work: { a: '---|', b: '---#', c: '-' },
        stop: '  ---r',
        acked: ' ---a',
        nacked: '------b-c',
      },
    );
  });
});

test('with sweepShutdown, no moment of a stop loses an item', () =>
  sweepShutdown(
    ({ shutdown, probe }) =>
      pull('abcdef').pipe(
        takeUntil(shutdown.requested$),
        probe.entered(),
        boundedConcatMap((item) => timer(3).pipe(map(() => item)), { capacity: 2 }),
        probe.finished(),
      ),
    { requireDrain: true },
  ));
