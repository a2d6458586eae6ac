// When the items in a stock operator count as lost, and how many of them.
import * as rx from 'rxjs';
import {
  Shutdown,
  abandonedItems,
  acknowledge,
  boundedBuffer,
  boundedConcatMap,
  drainTimeout,
  pull,
  type Job,
} from 'rx-drain';
import { follow, record, sleep, taking, throwing } from '../../marble-tests/helpers';
import { counted, range } from '../compose/helpers';
import { gated, useStops } from './helpers';

const { tick, stop, printed } = useStops();
const same = (item) => [item];
const lossesIn = ({ problems }) =>
  problems.filter(({ kind }) => kind === 'operator').map(({ error }) => error.count);

describe.each([
  ['outside a stop', false],
  ['during a stop', true],
])('a subscriber that leaves %s, after three results,', (_, isStopping) => {
  const never = rx.concatMap(() => rx.NEVER);
  const answerOnce = (item) => rx.concat([item], rx.NEVER);
  const stage = boundedConcatMap(same);
  const through = drainTimeout(rx.NEVER, 1);

  // Outside a stop, nobody wants the summary or the choice any more.
  test.each([
    ['concatMap', [never], [3], [3]],
    ['concatMap behind drainTimeout', [through, never], [3], [3]],
    ['concatMap behind acknowledge', [acknowledge(), never], [3], [3]],
    ['delay', [rx.delay(99)], [3], [3]],
    ['toArray', [rx.toArray()], [], [3]],
    ['toArray before tap and map', [rx.toArray(), rx.tap(), rx.map(String)], [], [3]],
    ['toArray before concatMap', [rx.toArray(), never], [3], [3]],
    ['toArray before a stage', [rx.toArray(), stage], [3], [3]],
    ['bufferCount that has given out two', [rx.bufferCount(2), never], [1, 1], [1, 1]],
    ['bufferTime that has given out all', [rx.bufferTime(2), stage], [], []],
    ['zip that has given out one', [rx.zipWith(answerOnce(0).pipe(rx.delay(1))), stage], [2], [2]],
    ['debounceTime', [rx.debounceTime(99)], [], [1]],
    ['switchMap', [rx.switchMap(() => rx.NEVER)], [], [1]],
    ['switchMap that has answered at once', [rx.switchMap(answerOnce)], [], []],
    ['switchMap that has answered', [rx.switchMap((n) => answerOnce(n).pipe(rx.delay(1)))], [], []],
    [
      'switchMap that has answered only earlier items',
      [rx.switchMap((item) => (item === 3 ? rx.NEVER : answerOnce(item)))],
      [],
      [1],
    ],
  ])('is reported for the items that it loses in %s', async (_, operators, outside, during) => {
    const shutdown = new Shutdown();
    const results$ = rx.concat(rx.of(1, 2, 3), rx.NEVER).pipe(boundedConcatMap(same, { shutdown }));
    const result = record(results$.pipe(...(operators as [])));
    await tick(5);
    if (isStopping) shutdown.request();
    result.unsubscribe();
    expect(lossesIn(await stop(shutdown))).toEqual(isStopping ? during : outside);
  });

  test.each([
    [1, []],
    [3, [2]],
  ])('on the first of %d results in concatMap, has not lost that one', async (count, during) => {
    const shutdown = new Shutdown();
    const results$ = rx.concat(range(count), rx.NEVER).pipe(boundedConcatMap(same, { shutdown }));
    const subscription = results$
      .pipe(rx.concatMap(taking(5)))
      .subscribe(() => subscription.unsubscribe());
    if (isStopping) shutdown.request();
    await tick(10);
    expect(lossesIn(await stop(shutdown))).toEqual(isStopping ? during : []);
  });
});

test('a zip whose items are arrays is not taken for a buffer that has given out all', async () => {
  const shutdown = new Shutdown();
  const results$ = rx.concat(rx.of(1, 1, 1), rx.NEVER).pipe(boundedConcatMap(same, { shutdown }));
  const other$ = rx.concat(rx.timer(1), rx.NEVER);
  const result = record(results$.pipe(rx.zipWith(other$), boundedConcatMap(same)));
  await tick(5);
  result.unsubscribe();
  expect(lossesIn(await stop(shutdown))).toEqual([2]);
});

test('jobs that wait in concatMap are handed back by their stage, and are no loss', async () => {
  const shutdown = new Shutdown();
  const run = rx.concatMap((job: Job<unknown>) => job.run(() => rx.NEVER));
  const result = record(rx.of(1, 2).pipe(boundedBuffer({ shutdown, concurrency: 2 }), run));
  await tick(5);
  result.unsubscribe();
  const report = await stop(shutdown);
  expect([lossesIn(report), report.totals.abandoned]).toEqual([[], 2]);
});

describe("a stop's wait for an operator", () => {
  const waits = (shutdown) => shutdown.snapshot().open.filter(({ kind }) => kind === 'operator');

  test('is one for the pipelines that share it, and begins anew after it was idle', async () => {
    const shutdown = new Shutdown();
    const starts$ = new rx.Subject();
    const short = () => pull([1]).pipe(boundedConcatMap(same, { shutdown }));
    const { unsubscribe } = record(starts$.pipe(rx.mergeMap(short), rx.concatMap(taking(5))));
    const counts = [];
    for (let round = 0; round < 2; round++) {
      starts$.next(0);
      starts$.next(0);
      counts.push(waits(shutdown).length);
      await tick(20);
      counts.push(waits(shutdown).length);
    }
    unsubscribe();
    expect(counts).toEqual([1, 0, 1, 0]);
  });

  test('ends as the stream completes, with no timer', async () => {
    const shutdown = new Shutdown();
    const seen = [];
    pull([1])
      .pipe(boundedConcatMap(same, { shutdown }), rx.count(), rx.concatMap(taking(5)))
      .subscribe({ complete: () => queueMicrotask(() => seen.push(waits(shutdown).length)) });
    seen.push(waits(shutdown).length);
    await tick(10);
    expect(seen).toEqual([1, 0]);
  });

  test('fails only the operator that is busy at the deadline', async () => {
    const shutdown = new Shutdown({ graceMs: 10 });
    const caught = [];
    const note = (place) => rx.tap({ error: () => caught.push(place) });
    const results$ = pull([1]).pipe(boundedConcatMap(same, { shutdown }));
    const hang = rx.concatMap(() => rx.NEVER);
    const rescue = rx.catchError(() => rx.NEVER);
    const result = record(results$.pipe(hang, note('first'), rescue, rx.toArray(), note('last')));
    await stop(shutdown);
    result.unsubscribe();
    expect(caught).toEqual(['first']);
  });
});

describe('an operator that delays paced items is warned of', () => {
  test('once, with what to use in its place', async () => {
    const shutdown = new Shutdown();
    record(pull(range(5)).pipe(rx.delay(1), boundedConcatMap(same, { shutdown })));
    await tick(5);
    const message = expect.stringMatching(/boundedMergeMap for mergeMap.*boundedBatchMap/);
    expect((await stop(shutdown)).warnings).toMatchObject([{ count: 1, message }]);
  });

  test('but not if the items are only pushed through a gate', async () => {
    const shutdown = new Shutdown();
    const gate = rx.takeUntil(shutdown.requested$);
    const result = record(rx.of(1, 2).pipe(gate, rx.delay(1), boundedConcatMap(same)));
    await tick(5);
    expect([result.values, printed]).toEqual([[1, 2], []]);
  });
});

describe('what an operator before a stage throws on comes back', () => {
  const check = (bad) =>
    rx.map((value) => (`${value}` === bad ? throwing(new Error(bad))() : value));
  const rejectedBy = async (source$, ...operators) => {
    const result = record(source$.pipe(...(operators as []), boundedConcatMap(same)));
    await tick(10);
    return abandonedItems(result.end).map(({ item }) => item);
  };
  const twice = rx.concatMap((item) => [`${item}a`, `${item}b`]);

  test.each([
    ['as the item that it came of', [twice, check('2b')], [2]],
    ['as the batch of a buffer', [rx.bufferCount(2), check('1,2')], [[1, 2]]],
    ['as the last batch of a buffer', [rx.bufferCount(2), check('3')], [[3]]],
    ['as what was added at the end', [rx.endWith(9), rx.concatMap(same), check('9')], [9]],
    ['when observeOn delays the error', [check('2'), rx.observeOn(rx.asyncScheduler)], [2]],
  ])('%s', async (_, operators, items) => {
    expect(await rejectedBy(pull([1, 2, 3]), ...operators)).toEqual(items);
  });

  test('but not with another error, after the first was caught', async () => {
    const later$ = rx.timer(1).pipe(rx.map(throwing(new Error('later'))));
    const rescue = rx.catchError(() => later$);
    expect(await rejectedBy(pull([1, 2]), check('2'), rescue)).toEqual([]);
  });

  test('and nothing does, if it throws at the end', async () => {
    expect(await rejectedBy(pull([]), rx.throwIfEmpty())).toEqual([]);
  });

  test('but a job does so only once, as its item', async () => {
    const items = await rejectedBy(pull([1]), boundedBuffer(), rx.map(throwing(new Error('job'))));
    expect(items).toEqual([1]);
  });
});

describe('what a buffer gives out at the end is admitted whole', () => {
  const flush = [rx.toArray(), rx.mergeAll()] as const;
  const save = boundedConcatMap(taking(1), { capacity: 1 });

  test.each([
    ['a stage', (_) => pull(range(9)).pipe(boundedConcatMap(same))],
    ['a gate', (shutdown) => rx.concat(range(9), rx.NEVER).pipe(rx.takeUntil(shutdown.requested$))],
  ])('of %s, even under drop-newest', async (_, sourceOf) => {
    const shutdown = new Shutdown();
    const lossy = boundedConcatMap(taking(1), { capacity: 1, overflow: 'drop-newest' });
    const result = record(sourceOf(shutdown).pipe(...flush, lossy));
    await stop(shutdown);
    await tick(20);
    expect(result.values).toEqual(range(9));
  });

  test('and so is what a pushed item turns into', async () => {
    const gate = rx.takeUntil(new Shutdown().requested$);
    const result = record(rx.of(range(9)).pipe(gate, rx.mergeAll(), save));
    await tick(20);
    expect([result.values, result.end]).toEqual([range(9), 'complete']);
  });
});

describe('a gate waits for a read that is under way', () => {
  test('for no more than half of the grace time', async () => {
    const shutdown = new Shutdown({ graceMs: 100, cleanupMs: 1_000 });
    const slow = async function* () {
      yield await sleep(70, 'late');
    };
    const source$ = pull(slow).pipe(rx.takeUntil(shutdown.requested$));
    const result = record(source$.pipe(boundedConcatMap(same)));
    shutdown.request();
    await tick(55);
    expect(result.end).toBe('complete');
    await stop(shutdown);
  });

  test('and not for a source that has ended', async () => {
    const shutdown = new Shutdown();
    const ended = follow(shutdown.done);
    const source$ = rx.concat(pull(counted(1).pages), rx.NEVER);
    record(source$.pipe(rx.takeUntil(shutdown.requested$), boundedConcatMap(same)));
    record(gated(shutdown, 0).items$.pipe(boundedConcatMap(same)));
    await tick(5);
    shutdown.request();
    await tick(2);
    expect(ended.value).toMatchObject({ ok: true });
  });
});
