import { readFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import fc from 'fast-check';
import { Observable, concatMap, defer, interval, lastValueFrom, map, takeUntil } from 'rxjs';
import { boundedBatchMap, boundedConcatMap, boundedMergeMap, pull } from 'rx-drain';
import { ShutdownTestError, expectShutdown, expectShutdownAsync } from 'rx-drain/testing';
import { draw, parse } from '../../src/testing/marbles';
import { globalTimers, sleep, slowly } from './helpers';

const serial =
  (handler?, options = {}) =>
  ({ shutdown, source$, work }) =>
    source$.pipe(
      takeUntil(shutdown.requested$),
      boundedConcatMap(handler ?? work, { capacity: 2, shutdown, ...options }),
    );

const timedOut = {
  graceMs: 5,
  source: '   abc',
  work: '     -----|',
  stop: '     ---r',
  accepted: ' abc',
  started: '  a----b',
  completed: '-----a',
  abandoned: '--------(bc)',
  output: '   -----a--#',
  error: { code: 'DRAIN_TIMEOUT' },
  report: { outcome: 'timed-out' as const, totals: { abandoned: 2 } },
};

const realTimers = globalTimers();
afterEach(() => globalTimers().forEach((each, index) => expect(each).toBe(realTimers[index])));

describe.each([
  ['expectShutdown', async (build, marbles) => expectShutdown(build, marbles)],
  ['expectShutdownAsync', expectShutdownAsync],
])('%s', (_, check) => {
  const messageOf = async (build, marbles) => {
    const error = await check(build, marbles).catch((error) => error);
    expect(error).toBeInstanceOf(ShutdownTestError);
    expect(error.code).toBe('MARBLE_MISMATCH');
    return error.message;
  };

  test('passes when every lane is as stated', () => check(serial(), timedOut));

  test.each([
    'accepted',
    'started',
    'completed',
    'abandoned',
    'output',
    'failed',
    'dropped',
    'refused',
    'backedOff',
    'retried',
    'acked',
    'nacked',
  ])('fails when %s is off', async (lane) => {
    const late = `-${timedOut[lane]?.trim() ?? 'a'}`;
    expect(await messageOf(serial(), { ...timedOut, [lane]: late })).toMatch(
      new RegExp(`^The ${lane} lane differs.\n\n`),
    );
  });

  test('a failure shows aligned marbles', async () => {
    const marbles = { ...timedOut, completed: '-----a----b', report: { totals: { completed: 2 } } };
    expect((await messageOf(serial(), marbles)).split('\n').slice(0, 11)).toEqual([
      'The completed lane differs.',
      'report.totals.completed is 1; expected 2.',
      '',
      '  source               abc',
      '  stop                 ---r',
      '  accepted             abc',
      '  started              a----b',
      '  completed, expected  -----a----b',
      '  completed, actual    -----a',
      '  abandoned            --------(bc)',
      '  output               -----a--#',
    ]);
  });

  test('long waits are durations, in every lane alike', async () => {
    const marbles = { source: 'a', work: '60m |', stop: '1s r', graceMs: 500, abandoned: '2s a' };
    expect(await messageOf(serial(), marbles)).toContain(
      [
        '  stop                 - 999ms r',
        '  abandoned, expected  - 999ms - 499ms - 499ms a',
        '  abandoned, actual    - 999ms - 499ms a',
      ].join('\n'),
    );
  });

  test('a lane may have several rows, and each item its own work', () =>
    check(serial(), {
      source: ['(ab)', '--c'],
      work: { a: '-|', b: '-x-y|', c: '--#' },
      started: ['ab---c'],
      failed: '-------c',
      output: '-ax-y--#',
    }));

  test('values name items and results, by deep equality', async () => {
    const batches = ({ shutdown, source$, work }) =>
      source$.pipe(boundedBatchMap(work, { capacity: 2, size: 2, shutdown }));
    const values = { a: { id: 1 }, b: { id: 2 }, x: [{ id: 1 }, { id: 2 }] };
    const marbles = { values, source: 'ab|', work: '-|', completed: '--(ab)', output: '--(x|)' };

    await check(batches, marbles);
    expect(await messageOf(batches, { ...marbles, values: { ...values, x: [] } })).toMatch(
      /output, actual +--\(A\|\)\n\n {2}x = \[\]\n {2}A = \[ { id: 1 }, { id: 2 } \]/,
    );
  });

  test('a full stage shows what it refuses', async () => {
    const build = serial(undefined, { capacity: 1, overflow: 'drop-newest' });
    const marbles = {
      source: 'abcd-e',
      work: '----|',
      refused: '--cd',
      completed: '----a---b---e',
    };
    await check(build, marbles);
    expect(await messageOf(build, { ...marbles, refused: '--c' })).toMatch(/refused, actual +--cd/);
  });

  test.each([
    ['is told the attempt', (context) => context.work],
    ['is not', (context) => (item) => context.work(item)],
  ])('work that %s differs by attempt, and the lanes show the backoff', (_, handlerOf) =>
    check(
      (context) => serial(handlerOf(context), { retry: { attempts: 3, delayMs: 2 } })(context),
      {
        source: '   ab',
        work: { a: ['-#', '--#', '-|'], b: '-|' },
        stop: '     --r',
        backedOff: '-a---a',
        retried: '  ---a-----a',
        completed: '----------ab',
      },
    ),
  );

  test('matchers stand for values, errors and parts of the report', async () => {
    const build = serial((id) => (id === 'c' ? JSON.parse('{') : { id, at: [5] }));
    const marbles = {
      source: 'abc',
      stop: '  ---r',
      output: 'xy#',
      values: { y: { id: 'b', at: [expect.any(Number)] }, x: expect.objectContaining({ at: [5] }) },
      error: expect.objectContaining({ name: 'SyntaxError' }),
      report: { durationMs: expect.any(Number), totals: expect.objectContaining({ failed: 1 }) },
    };
    await check(build, marbles);

    const values = { x: expect.objectContaining({ id: 'z' }), y: { id: 'b' } };
    const report = { reason: expect.any(String) };
    const message = await messageOf(build, { ...marbles, values, report });
    expect(message).toMatch(/report.reason is undefined; expected Any.*String/);
    expect(message).toMatch(/output, actual +AB#[^]*x = ObjectContaining\({ id: 'z' }\)/);
  });

  test('an error that was not asked for fails the test', async () => {
    const build = serial(() => JSON.parse('{'));
    const marbles = { source: 'a', output: '#' };

    expect(await messageOf(build, marbles)).toMatch(/The pipeline failed[^]*# = SyntaxError/);
    await check(build, { ...marbles, error: { name: 'SyntaxError' } });
    expect(await messageOf(build, { ...marbles, error: { name: 'Error' } })).toContain(
      "error.name is 'SyntaxError'; expected 'Error'.",
    );
    expect(await messageOf(build, { error: {} })).toContain('There was no error.');
  });

  test('a report needs a stop', async () => {
    expect(await messageOf(serial(), { report: {} })).toContain('was never requested');
  });

  test('an interval that never ends is refused', async () => {
    const test = check(() => interval(1), { stop: 'r', report: { ok: true } });
    await expect(test).rejects.toMatchObject({ code: 'ENDLESS' });
  });

  test('an error that nobody handles is thrown', async () => {
    const build = ({ cold }) => void cold('-#').subscribe();
    await expect(check(build, { output: '' })).rejects.toBe('error');
  });

  const twoStages = (context) =>
    serial(undefined, { name: 'one' })(context).pipe(
      boundedConcatMap(context.work, { capacity: 1, name: 'two', shutdown: context.shutdown }),
    );

  const twoUnnamed = (context) => serial()({ ...context, source$: serial()(context) });

  test.each([
    [serial(), { complete: 'a' }, /A key of marbles must be one of .*; got "complete"/],
    [serial(), { source: 'a' }, 'The marbles expect nothing.'],
    [serial(), { stop: '-x', output: '' }, 'A letter of stop must be one of r, f; got "x".'],
    [serial(), { output: 5 }, 'output must be marbles, or an array of them; got 5.'],
    [serial(), { work: { a: 5 }, output: '' }, 'work must be a string'],
    [serial(), { source: 'b', work: { a: '|' }, output: '#' }, "has no marbles for 'b'"],
    [serial(), { stages: { stage: { done: '' } } }, 'A key of stages.stage must be one of'],
    [({ source$ }) => source$, { started: '' }, 'No stage was seen.'],
    [twoStages, { started: '' }, "There are several stages: 'two', 'one'."],
    [twoStages, { stages: { three: { started: '' } } }, "No stage is called 'three'."],
    [twoUnnamed, { started: '' }, "Several stages are called 'work'."],
    [undefined, { output: '' }, 'main must be a function'],
  ])('bad input is named: %#', async (build, marbles, message) => {
    await expect(check(build, marbles)).rejects.toThrow(message);
  });
});

describe('what never runs in synchronous virtual time', () => {
  const aborted = {
    graceMs: 5,
    source: 'a',
    stop: '-r',
    report: { outcome: 'timed-out' as const },
  };
  const later = new Observable((subscriber) => void setTimeout(() => subscriber.complete(), 1));
  const soon = new Observable((subscriber) => queueMicrotask(() => subscriber.complete()));
  async function* twice(item) {
    yield* [item, item];
  }

  test.each([
    ['a promise handler', 'a promise', serial(async (item) => item)],
    ['a promise inside an Observable', 'a promise', serial(() => defer(async () => 1))],
    ['an async generator', 'a promise', serial(twice)],
    ['a stock operator', 'a promise', ({ source$ }) => source$.pipe(concatMap(async () => 1))],
    ['a hook', 'a promise', ({ shutdown }) => void shutdown.defer('pool', async () => {})],
    ['queueMicrotask', 'queueMicrotask', serial(() => soon)],
    ['setTimeout', 'setTimeout', serial(() => later)],
  ])('%s is refused, and the async form shows that it drains', async (_, culprit, build) => {
    expect(() => expectShutdown(build, aborted)).toThrow(
      expect.objectContaining({
        code: 'NEEDS_ASYNC',
        message: expect.stringMatching(`waits for ${culprit}.*expectShutdownAsync`),
      }),
    );
    await expect(expectShutdownAsync(build, aborted)).rejects.toThrow(
      "report.outcome is 'drained'; expected 'timed-out'.",
    );
  });

  test('a promise that nobody waits for is harmless', () => {
    expectShutdown(({ shutdown, cold }) => void shutdown.child('c').spawn('t', () => cold('-')), {
      ...aborted,
      report: { problems: [{ name: 'c/t', state: 'aborted' }] },
    });
  });
});

describe('the async form', () => {
  const realDelay = delay;

  test.each([
    ['a file', () => readFile(__filename)],
    ['a timer function that was saved earlier', () => realDelay(20)],
  ])('refuses to wait for %s, which would seem to miss the deadline', async (_, save) => {
    const marbles = { source: 'a', stop: '-r', report: { outcome: 'timed-out' as const } };
    await expect(expectShutdownAsync(serial(save), marbles)).rejects.toMatchObject({
      code: 'REAL_IO',
    });
  });

  test('does not mind real work that the pipeline did not start', async () => {
    const elsewhere = readFile(__filename).then(() => realDelay(1));
    await expectShutdownAsync(() => interval(1).pipe(takeUntil(interval(2_000))), {
      stop: 'r',
      report: { ok: true },
    });
    await elsewhere;
  });

  test('runs promises, async generators and setTimeout', () => {
    async function* orders() {
      for (const order of 'abc') yield await slowly(2)(order);
    }
    return expectShutdownAsync(
      (context) => serial(slowly(5))({ ...context, source$: pull(orders) }),
      {
        graceMs: 4,
        cleanupMs: 2,
        stop: '     -----r',
        accepted: ' --a-b-c',
        started: '  --a----b',
        completed: '-------a',
        abandoned: '---------cb',
        output: '   -------a-#',
      },
    );
  });

  test("gives a promise that ends in the deadline's frame the tie", () =>
    expectShutdownAsync(
      serial((item) => sleep(2).then(() => sleep(0).then(() => slowly(2)(item)))),
      { graceMs: 3, source: 'a', stop: '-r', output: '----(a|)', report: { ok: true } },
    ));

  test('gives the same frames as the synchronous one', async () => {
    const digit = (min, max) => fc.integer({ min, max });
    const scenario = fc.record({
      gaps: fc.array(digit(0, 3), { minLength: 1, maxLength: 6 }),
      workMs: digit(0, 6),
      stopMs: digit(0, 12),
      graceMs: digit(0, 6),
      concurrency: digit(1, 3),
      timeoutMs: digit(2, 8),
      stop: fc.constantFrom('r', 'f', 'r-f'),
    });
    const property = fc.asyncProperty(scenario, async (given) => {
      const { gaps, workMs, stopMs, graceMs, stop, ...options } = given;
      const build = ({ shutdown, source$, work }) =>
        source$.pipe(
          takeUntil(shutdown.requested$),
          boundedMergeMap(work, {
            ...options,
            capacity: 2,
            retry: { attempts: 2, delayMs: 1 },
            shutdown,
          }),
        );
      // Lanes that cannot match make both forms print all that happened.
      const marbles = {
        graceMs,
        source: gaps.map((gap, index) => '-'.repeat(gap) + 'abcdef'[index]).join(''),
        work: `${'-'.repeat(workMs)}|`,
        stop: '-'.repeat(stopMs) + stop,
        ...{
          accepted: 'z',
          started: 'z',
          completed: 'z',
          failed: 'z',
          abandoned: 'z',
          output: 'z',
        },
      };
      const { message } = await expectShutdownAsync(build, marbles).catch((error) => error);
      expect(message).toContain('output, actual');
      expect(() => expectShutdown(build, marbles)).toThrow(expect.objectContaining({ message }));
    });
    await fc.assert(property, { seed: 4, numRuns: 300 });
  });

  test('takes a promise as the pipeline', () =>
    expectShutdownAsync(({ cold }) => lastValueFrom(cold('--a|').pipe(map(() => 'x'))), {
      output: '---(x|)',
    }));
});

test('whatever is drawn parses back', () => {
  const mark = fc.record({ frame: fc.nat(60), symbol: fc.constantFrom(...'abms1|#') });
  const byFrame = (marks) => marks.toSorted((a, b) => a.frame - b.frame);
  const property = fc.property(fc.array(mark), (marks) => {
    expect(
      byFrame(
        draw([['', marks]])
          .split('\n')
          .flatMap(parse),
      ),
    ).toEqual(byFrame(marks));
  });
  fc.assert(property, { seed: 4, numRuns: 300 });
});
