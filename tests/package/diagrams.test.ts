// Plays the marble diagram in each operator's doc comment.
import { Observable, ReplaySubject, map, tap, timer } from 'rxjs';
import * as drain from 'rx-drain';
import { inVirtualTime } from '../../marble-tests/helpers';
import { read } from './blocks';

function lanesOf(operator) {
  const [, diagram] = /```text\n(.*?)\n \* ```/s.exec(read(`src/operators/${operator}.ts`));
  return Object.fromEntries(diagram.split('\n').map((row) => row.slice(3).split(/ {2,}/)));
}

const work = (item: string) => timer(4).pipe(map(() => item.toUpperCase()));
const stage = (capacity = 8) => drain.boundedConcatMap(work, { capacity });

test.each([
  ['bounded-concat-map', stage()],
  ['bounded-merge-map', drain.boundedMergeMap(work, { capacity: 8, concurrency: 2 })],
])('%s', (name, operator) =>
  inVirtualTime(({ cold, expectObservable }) => {
    const { source, result } = lanesOf(name);
    expectObservable(cold(source).pipe(operator)).toBe(result);
  }),
);

test('bounded-batch-map', () =>
  inVirtualTime(({ cold, expectObservable }) => {
    const { source, batches } = lanesOf('bounded-batch-map');
    const operator = drain.boundedBatchMap((batch) => [batch], {
      capacity: 8,
      size: 2,
      lingerMs: 3,
    });
    expectObservable(cold(source).pipe(operator)).toBe(batches, {
      x: ['a', 'b'],
      y: ['c'],
      z: ['d'],
    });
  }));

test('bounded-buffer', () =>
  inVirtualTime(({ cold, expectObservable }) => {
    const { source, jobs } = lanesOf('bounded-buffer');
    const jobs$ = cold(source).pipe(
      drain.boundedBuffer({ capacity: 8 }),
      tap((job) => timer(4).subscribe(() => job.done())),
    );
    expectObservable(jobs$.pipe(map((job) => job.value))).toBe(jobs);
  }));

test('drain-timeout', () =>
  inVirtualTime(({ cold, expectObservable }) => {
    const { source, notifier, result } = lanesOf('drain-timeout');
    const result$ = cold(source).pipe(drain.drainTimeout(cold(notifier), 5));
    expectObservable(result$).toBe(result, undefined, new drain.DrainTimeoutError(5));
  }));

test('shield', () =>
  inVirtualTime(({ cold, expectObservable }) => {
    const { source, subscriber, result } = lanesOf('shield');
    const seen$ = new ReplaySubject();
    const result$ = cold(source).pipe(tap(seen$), drain.shield(new drain.Shutdown(), 'steps'));
    expectObservable(result$, subscriber).toBe(result);
    expectObservable(seen$).toBe(source);
  }));

test('broadcast', () =>
  inVirtualTime(({ cold, expectObservable }) => {
    const lanes = lanesOf('broadcast');
    const branch = (ms, results) =>
      drain.boundedConcatMap((item: string) => timer(ms).pipe(map(() => results[item])), {
        capacity: 8,
      });
    const first = branch(1, { a: 'A', b: 'B' });
    const second = branch(3, { a: '1', b: '2' });
    expectObservable(cold(lanes.source).pipe(first)).toBe(lanes['branch 1']);
    expectObservable(cold(lanes.source).pipe(second)).toBe(lanes['branch 2']);
    expectObservable(cold(lanes.source).pipe(drain.broadcast(first, second))).toBe(lanes.result);
  }));

const byHand$ = drain.withDemand((demand) => {
  const items = [...'abcd'];
  return new Observable<string>((subscriber) =>
    demand.whenRoom(() => {
      subscriber.next(items.shift());
      return items.length > 0 || subscriber.complete();
    }),
  );
});

test.each([
  ['pull', "pull('abcd')", drain.pull('abcd')],
  ['with-demand', 'source', byHand$],
])('%s', (name, lane, source$) =>
  inVirtualTime(({ expectObservable }) => {
    const lanes = lanesOf(name);
    const seen$ = new ReplaySubject();
    expectObservable(source$.pipe(tap(seen$), stage(1))).toBe(lanes.result);
    expectObservable(seen$).toBe(lanes[lane]);
  }),
);
