// The shortest program is the right one, and a wrong one is told so.
import { NEVER, Subject, catchError, concatMap, map, of, takeUntil, timer } from 'rxjs';
import * as drain from 'rx-drain';
import { Shutdown, WorkQueue, abandonedItems, boundedConcatMap, broadcast, pull } from 'rx-drain';
import { brief, record, taking, throwing } from '../../marble-tests/helpers';
import { counted, range } from '../compose/helpers';
import { useStops } from './helpers';

const { tick, stop } = useStops();
const noop = () => {};

describe('abandonedItems has what came back, with no Shutdown and no onAbandon,', () => {
  const failsAt = (bad, error) => (item) =>
    timer(1).pipe(map(item === bad ? throwing(error) : () => item));
  const leftBy = async (results$) => {
    let left;
    record(results$.pipe(catchError((error) => ((left = brief(abandonedItems(error))), NEVER))));
    await tick(50);
    return left;
  };

  test.each([[new Error('boom')], ['a string']])('when a handler throws %p', async (error) => {
    expect(await leftBy(pull('abc').pipe(boundedConcatMap(failsAt('b', error))))).toBe(
      'b failed, c queued',
    );
  });

  test('from every stage', async () => {
    const one = (handler) => boundedConcatMap(handler, { capacity: 1 });
    const left = await leftBy(
      pull('abcdef').pipe(
        one((item) => [item]),
        one((item) => [item]),
        one(failsAt('a', new Error())),
      ),
    );
    expect(
      left
        .match(/\b\w\b/g)
        .sort()
        .join(''),
    ).toBe('abcdef');
  });

  test('when a stock operator after the last stage throws', async () => {
    const results$ = pull('abc').pipe(
      boundedConcatMap(taking(5)),
      concatMap(failsAt('a', new Error())),
    );
    expect(await leftBy(results$)).toBe('b interrupted, c queued');
  });

  test('when drainTimeout fires', async () => {
    const stage = boundedConcatMap(() => NEVER);
    const results$ = pull('ab').pipe(takeUntil(timer(1)), stage, drain.drainTimeout(timer(1), 5));
    expect(await leftBy(results$)).toBe('a interrupted, b queued');
  });

  test('through an error that wraps it, and not through another', async () => {
    const cause = new Error();
    await leftBy(pull('a').pipe(boundedConcatMap(failsAt('a', cause))));
    expect(
      [new Error('', { cause }), new Error()].map((error) => brief(abandonedItems(error))),
    ).toEqual(['a failed', '']);
  });
});

test.each([
  [boundedConcatMap(() => NEVER), 17],
  [drain.boundedMergeMap(() => NEVER), 32],
  [drain.boundedMergeMap(() => NEVER, { concurrency: 50 }), 100],
  [drain.boundedBatchMap(() => NEVER), 200],
  [drain.boundedBatchMap(() => NEVER, { size: 500 }), 1_000],
  [drain.boundedBuffer(), 17],
])('the default capacity suits the workers: %#', (stage, read) => {
  const source = counted();
  record(pull(source.items).pipe(stage)).unsubscribe();
  expect(source.read).toBe(read);
});

test.each([
  [undefined, [['a']]],
  [Infinity, []],
])('with a lingerMs of %p, a second gives the batches %j', async (lingerMs, batches) => {
  const items$ = new Subject();
  const result = record(items$.pipe(drain.boundedBatchMap((batch) => [batch], { lingerMs })));
  items$.next('a');
  await tick(1_000);
  expect(result.values).toEqual(batches);
});

test.each([
  ['abc'],
  [Buffer.from('ab')],
  [new Float32Array(2)],
  [new Map([[1, 2]])],
  [new Set([1])],
  [{ length: 3 }],
  [7],
  [null],
])("a handler's %p is one result", (value) => {
  expect(record(of(1).pipe(boundedConcatMap(() => value)))).toMatchObject({
    values: [value],
    end: 'complete',
  });
});

test.each([
  [
    () => boundedConcatMap(noop, { onAbandoned: noop }),
    'no option "onAbandoned". Did you mean onAbandon?',
  ],
  [() => boundedConcatMap(noop, { retry: { attempts: 2, delayMS: 1 } }), 'Did you mean delayMs?'],
  [() => boundedConcatMap(noop, { rate: { limit: 2, per: 1 } }), 'Did you mean perMs?'],
  [() => boundedConcatMap(noop, { breaker: { failure: 2 } }), 'Did you mean failures?'],
  [() => drain.boundedMergeMap(noop, { concurency: 2 }), 'Did you mean concurrency?'],
  [() => drain.boundedBatchMap(noop, { linger: 2 }), 'Did you mean lingerMs?'],
  [() => drain.boundedBuffer({ colour: 2 }), 'It takes capacity, '],
  [() => drain.toAsyncIterable(NEVER, { capasity: 2 }), 'Did you mean capacity?'],
  [() => new Shutdown({ gracems: 1 }), 'Did you mean graceMs?'],
  [() => new Shutdown().spawn('a', noop, { critcal: false }), 'Did you mean critical?'],
  [() => pull([], { onUnsend: noop }), 'Did you mean onUnsent?'],
  [() => new WorkQueue({ maxwaiting: 1 }), 'Did you mean maxWaiting?'],
  [() => new WorkQueue().consume(noop, { timeout: 1 }), 'Did you mean timeoutMs?'],
  [() => new WorkQueue().consume(noop, { capacity: 1 }), 'capacity is an option of the queue'],
  [() => new WorkQueue().put$(1, { timeout: 1 }), 'Did you mean timeoutMs?'],
])('an unknown option is refused: %#', (make, message) => {
  expect(make).toThrow(message);
});

test('a broadcast takes 1,000 branches, and refuses more', () => {
  const branches = (count) => range(count).map(() => boundedConcatMap((item) => [item]));
  expect(record(pull([1, 2]).pipe(broadcast(...branches(1_000)))).values).toHaveLength(2_000);
  expect(() => broadcast(...branches(3_000))).toThrow('1 to 1000 branches');
});

test('children nest 256 deep, and no deeper', async () => {
  const root = new Shutdown();
  const deepest = range(256).reduce((parent) => parent.child('c'), root);
  expect(() => deepest.child('c')).toThrow('at most 256 deep');
  expect((await stop(root)).ok).toBe(true);
});

test('ItemDroppedError is exported', async () => {
  const queue = new WorkQueue({ latestBy: () => 0 });
  const first = queue.submit('old');
  queue.offer('new');
  await expect(first).rejects.toBeInstanceOf(drain.ItemDroppedError);
});
