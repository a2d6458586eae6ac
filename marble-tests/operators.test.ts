import fc from 'fast-check';
import { EMPTY, concatMap, map, mergeMap, of, take, takeUntil, timer } from 'rxjs';
import {
  DrainTimeoutError,
  QueueFullError,
  Shutdown,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
  drainTimeout,
  pull,
} from 'rx-drain';
import { abandonLog, inVirtualTime, taking } from './helpers';

describe('below its capacity', () => {
  const marble = (letters) =>
    fc.string({ unit: fc.constantFrom('-', '-', ...letters), maxLength: 8 });
  const inner = fc.tuple(marble('xy'), fc.constantFrom('|', '|', '(z|)', '#'));

  test.each([
    ['boundedConcatMap', concatMap, (work) => boundedConcatMap(work, { capacity: 99 })],
    [
      'boundedMergeMap',
      (work) => mergeMap(work, 2),
      (work) => boundedMergeMap(work, { capacity: 99, concurrency: 2 }),
    ],
  ])('%s has the marbles of its stock twin', (_, stock, bounded) => {
    const property = fc.property(marble('abcd'), inner, inner, (outer, a, b) =>
      inVirtualTime(({ cold, expectObservable }) => {
        const inners = { a: cold(a.join('')), b: cold(b.join('')), c: ['p', 'q'], d: EMPTY };
        const work = (item) => inners[item];
        const source$ = cold(`${outer}|`);
        expectObservable(source$.pipe(bounded(work))).toEqual(source$.pipe(stock(work)));
      }),
    );
    fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe('a push source that overflows', () => {
  const overflowing = (overflow, expected, subscribed, error?) => {
    const dropped = [];
    inVirtualTime(({ hot, expectObservable, expectSubscriptions }) => {
      const source$ = hot('abcde|');
      const onDrop = (item) => dropped.push(item);
      const stage = boundedConcatMap(taking(5), { capacity: 2, overflow, onDrop });
      expectObservable(source$.pipe(stage)).toBe(expected, undefined, error);
      expectSubscriptions(source$.subscriptions).toBe(subscribed);
    });
    return dropped.join('');
  };

  test('is stopped, drained, and then fails by default', () => {
    const advice = 'Pace the source with pull(), raise capacity, or set overflow.';
    const error = new QueueFullError('stage', 'd', advice);
    expect(overflowing(undefined, '-----a----b----(c#)', '^--!', error)).toBe('d');
  });

  test('loses its newest items under drop-newest', () => {
    expect(overflowing('drop-newest', '-----a----b----(c|)', '^----!')).toBe('de');
  });

  test('loses its oldest items under drop-oldest', () => {
    expect(overflowing('drop-oldest', '-----a----d----(e|)', '^----!')).toBe('bc');
  });
});

describe('boundedBuffer', () => {
  test('never has more than `concurrency` jobs unsettled', () => {
    inVirtualTime(({ expectObservable }) => {
      const settleLater = (job) => (timer(5).subscribe(job.done), job.value);
      const jobs$ = pull('abcde').pipe(
        boundedBuffer({ capacity: 1, concurrency: 2 }),
        map(settleLater),
      );

      expectObservable(jobs$).toBe('(ab)-(cd)-e----|');
    });
  });

  test('holds the results of its jobs until the next stage has room', () => {
    inVirtualTime(({ expectObservable }) => {
      const result$ = pull('abcde').pipe(
        boundedBuffer({ capacity: 1, concurrency: 4 }),
        mergeMap((job) => job.run(taking(1))),
        boundedConcatMap(taking(3), { capacity: 1 }),
      );

      expectObservable(result$).toBe('----a--b--c--d--(e|)');
    });
  });
});

describe('unsubscription', () => {
  test('stops the source and the handler, and hands the rest back at once', () => {
    const onAbandon = abandonLog();
    inVirtualTime(({ cold, hot, expectObservable, expectSubscriptions }) => {
      const source$ = hot('abc');
      const work$ = cold(' ------(r|)');
      const subscribed = ' ^---!';

      const stage = boundedConcatMap(() => work$, { capacity: 2, onAbandon });
      expectObservable(source$.pipe(stage), subscribed).toBe('');
      expectSubscriptions(source$.subscriptions).toBe(subscribed);
      expectSubscriptions(work$.subscriptions).toBe(subscribed);
    });
    expect(onAbandon.calls).toEqual(['a interrupted, b queued, c queued']);
  });

  test("on an item's last result does not hand that item back", () => {
    const onAbandon = abandonLog();
    inVirtualTime(({ expectObservable }) => {
      const stage = boundedConcatMap((item) => [item], { capacity: 2, onAbandon });
      expectObservable(of('a').pipe(stage, take(1))).toBe('(a|)');
    });
    expect(onAbandon.calls).toEqual([]);
  });
});

describe('drainTimeout', () => {
  test('counts from the first notification, and leaves the notifier then', () => {
    inVirtualTime(({ hot, expectObservable, expectSubscriptions }) => {
      const source$ = hot('--a--b-----c');
      const stop$ = hot('  ----x-x');
      const expected = '   --a--b---#';

      const result$ = source$.pipe(drainTimeout(stop$, 5));
      expectObservable(result$).toBe(expected, undefined, new DrainTimeoutError(5));
      expectSubscriptions(source$.subscriptions).toBe('^--------!');
      expectSubscriptions(stop$.subscriptions).toBe('  ^---!');
    });
  });

  test('sets no deadline if the notifier just completes, and fails if it fails', () => {
    inVirtualTime(({ cold, expectObservable, expectSubscriptions }) => {
      const unreached$ = cold('-a');
      expectObservable(cold('-----a|').pipe(drainTimeout(cold('|'), 1))).toBe('-----a|');
      expectObservable(cold('-----a|').pipe(drainTimeout(cold('--#'), 9))).toBe('--#');
      const failed$ = of(0).pipe(
        map(() => {
          throw 'error';
        }),
      );
      expectObservable(unreached$.pipe(drainTimeout(failed$, 9))).toBe('#');
      expectSubscriptions(unreached$.subscriptions).toBe([]);
    });
  });
});

test('after the request, a new pipeline pulls nothing and completes', () => {
  const source = jest.fn(() => 'abc');
  inVirtualTime(({ expectObservable }) => {
    const shutdown = new Shutdown();
    shutdown.request();
    const stage = boundedConcatMap(taking(1), { capacity: 1, shutdown });
    expectObservable(pull(source).pipe(takeUntil(shutdown.requested$), stage)).toBe('|');
  });
  expect(source).not.toHaveBeenCalled();
});
