// What the engine reads from the operators between two stages.
import * as rx from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, pull } from 'rx-drain';
import { record, taking } from '../../marble-tests/helpers';
import { answering } from '../acknowledge/helpers';
import { gated, handedBack, useStops } from '../defaults/helpers';

const { tick, stop } = useStops();

test("an overflow's advice tells a source that another stage paces from one that nothing does", async () => {
  const slow = () => boundedConcatMap(taking(9), { capacity: 1 });
  const side$ = new rx.Subject();
  const paced = record(side$.pipe(slow()));
  record(pull([1, 2, 3]).pipe(rx.tap(side$), boundedConcatMap(String)));
  const pushed = record(rx.of(1, 2, 3).pipe(slow()));
  await tick(50);
  expect(paced.end.message).toContain('paced by another stage');
  expect(pushed.end.message).toContain('Pace the source with pull');
});

test('a value that withLatestFrom keeps is no lost item', async () => {
  const shutdown = new Shutdown();
  const { items$ } = gated(shutdown);
  const results$ = items$.pipe(boundedConcatMap(taking(1)));
  shutdown.spawn('sample', () =>
    rx.interval(1).pipe(rx.takeUntil(shutdown.requested$), rx.withLatestFrom(results$)),
  );
  await tick(5);
  expect((await stop(shutdown)).problems.filter(({ kind }) => kind === 'operator')).toEqual([]);
});

test('items that a buffer holds when an operator after it fails are reported', async () => {
  const shutdown = new Shutdown();
  const fail$ = rx.timer(5).pipe(rx.concatMap(() => rx.throwError(() => new Error('boom'))));
  const stage = boundedConcatMap(taking(1), { shutdown });
  record(rx.concat(rx.of(1, 2), rx.NEVER).pipe(stage, rx.bufferCount(9), rx.takeUntil(fail$)));
  await tick(10);
  expect((await stop(shutdown)).problems).toMatchObject([
    { error: { code: 'ITEMS_HELD', count: 2 } },
  ]);
});

test('a value that sample keeps from its notifier is no lost item', async () => {
  const shutdown = new Shutdown();
  const results$ = rx.concat(rx.of(1), rx.NEVER).pipe(boundedConcatMap(taking(1), { shutdown }));
  const { unsubscribe } = record(rx.NEVER.pipe(rx.sample(results$)));
  await tick(5);
  const done = stop(shutdown);
  unsubscribe();
  expect((await done).problems).toEqual([]);
});

test('to leave some time after an acknowledged result is no planned end', async () => {
  const shutdown = new Shutdown();
  const results$ = answering()
    .from([1, 2])
    .pipe(boundedConcatMap(taking(2), { shutdown }));
  const { unsubscribe } = record(results$);
  await tick(3);
  unsubscribe();
  expect(await stop(shutdown)).toMatchObject({ ok: false, totals: { abandoned: 1 } });
});

test('the report lists every item of a consumer that left an open queue, however many', async () => {
  const shutdown = new Shutdown();
  const queue = new WorkQueue({ shutdown, capacity: 150 });
  const { unsubscribe } = record(queue.consume(() => rx.NEVER, { concurrency: 150 }));
  for (let item = 0; item < 150; item++) queue.offer(item);
  await tick(5);
  unsubscribe();
  expect(handedBack(await stop(shutdown))).toHaveLength(150);
});
