import { filter, interval, map, mergeMap, take, takeUntil, throwError, timer } from 'rxjs';
import { WorkQueue, boundedConcatMap, broadcast, pull, toAsyncIterable } from 'rx-drain';
import { expectShutdown, expectShutdownAsync, sweepShutdown } from 'rx-drain/testing';
import { sleep, slowly } from './helpers';

/** Short enough that many runs hand items back. */
const tight = { graceMs: 5, cleanupMs: 20, force: true, requireDrain: false };

describe('broadcast', () => {
  const stage = (handler, shutdown, name?) =>
    boundedConcatMap(handler, { capacity: 2, name, shutdown });
  const both =
    (first, second, items: Iterable<unknown> = 'abcd', idOf?) =>
    ({ shutdown, probe }) =>
      pull(items).pipe(
        takeUntil(shutdown.requested$),
        probe.entered(idOf),
        broadcast(stage(first, shutdown), stage(second, shutdown)),
        probe.finished(idOf),
      );

  test.each([
    ['items', both(slowly(1), slowly(4))],
    ['equal items', both(slowly(1), slowly(4), 'aaab')],
    ['ids', both(slowly(1), slowly(4), [{ id: 1 }, { id: 2 }, { id: 3 }], ({ id }) => id)],
    [
      'counted results',
      both(
        () => sleep(1),
        () => sleep(4),
      ),
    ],
  ])('an item is owed once by each branch: %s', async (_, build) => {
    await expect(sweepShutdown(build, tight)).resolves.toBeUndefined();
  });

  test('a gated broadcast drains', async () => {
    const build = both(slowly(1), slowly(4));
    await expect(sweepShutdown(build, { requireDrain: true })).resolves.toBeUndefined();
  });

  test('a gated broadcast in a task drains', async () => {
    const build = (context) =>
      void context.shutdown.spawn('copy', () => both(slowly(1), slowly(4))(context));
    await expect(sweepShutdown(build, { requireDrain: true })).resolves.toBeUndefined();
  });

  test('one branch does not cover for a loss in another', async () => {
    const lossy = (item) => (item === 'b' ? [] : [item]);
    await expect(sweepShutdown(both(slowly(1), lossy))).rejects.toMatchObject({
      lost: ['b'],
      message: expect.stringContaining('Each branch of a broadcast'),
    });
  });

  test('a branch that gives an item twice is found', async () => {
    const sweep = sweepShutdown(both(slowly(1), (item) => [item, item], 'a'));
    await expect(sweep).rejects.toMatchObject({ doubled: ['a'] });
  });

  test('an item is not owed by a branch that filters it out', async () => {
    const sweep = sweepShutdown(
      ({ shutdown, probe }) =>
        pull([1, 2, 3, 4]).pipe(
          takeUntil(shutdown.requested$),
          probe.entered(),
          broadcast(
            stage(slowly(1), shutdown),
            (all$) =>
              all$.pipe(
                filter((n: number) => n % 2 === 0),
                stage(slowly(4), shutdown),
              ),
            stage(slowly(2), shutdown),
          ),
          probe.finished(),
        ),
      tight,
    );
    await expect(sweep).resolves.toBeUndefined();
  });

  test.each([
    ['keeps', (item) => item],
    ['changes', (item) => item.toUpperCase()],
  ])('each branch may have its own probes, if it %s the item', async (_, change) => {
    const sweep = sweepShutdown(({ shutdown, probe }) => {
      const branch = (ms, project) => (all$) =>
        all$.pipe(map(project), probe.entered(), stage(slowly(ms), shutdown), probe.finished());
      return pull('abcd').pipe(
        takeUntil(shutdown.requested$),
        broadcast(
          branch(1, (item) => item),
          branch(4, change),
        ),
      );
    }, tight);
    await expect(sweep).resolves.toBeUndefined();
  });

  test('stages in a row are no broadcast, even with equal items', async () => {
    const sweep = sweepShutdown(
      ({ shutdown, probe }) =>
        pull('aaaaaaa').pipe(
          takeUntil(shutdown.requested$),
          probe.entered(),
          stage((item) => [item], shutdown),
          stage(slowly(2), shutdown),
          probe.finished(),
        ),
      tight,
    );
    await expect(sweep).resolves.toBeUndefined();
  });

  test('marbles have lanes for each branch', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(
          takeUntil(shutdown.requested$),
          broadcast(
            stage((item) => [item], shutdown, 'fast'),
            stage(work, shutdown, 'slow'),
          ),
        ),
      {
        graceMs: 3,
        source: 'ab',
        work: '  ----|',
        stop: '  --r',
        stages: { fast: { completed: 'ab' }, slow: { completed: '----a', abandoned: '-----b' } },
        report: { totals: { accepted: 4, completed: 3, abandoned: 1 } },
      },
    );
  });
});

describe('toAsyncIterable', () => {
  const looping =
    (skipped?) =>
    async ({ shutdown, probe }) => {
      const items$ = pull('abcde').pipe(takeUntil(shutdown.requested$), probe.entered());
      for await (const item of toAsyncIterable(items$, { capacity: 2, shutdown })) {
        await sleep(3);
        if (item !== skipped) probe.finish(item);
      }
    };

  test('the loop is swept as a stage', async () => {
    await sweepShutdown(looping(), tight);
    await sweepShutdown(looping(), { requireDrain: true });
    await expect(sweepShutdown(looping('c'))).rejects.toMatchObject({ lost: ['c'] });
  });

  test('in marbles, an item is completed when the loop asks for the next', async () => {
    await expectShutdownAsync(
      async ({ shutdown, source$ }) => {
        const items$ = source$.pipe(takeUntil(shutdown.requested$));
        for await (const item of toAsyncIterable(items$, { capacity: 2, shutdown }))
          await slowly(4)(item);
      },
      {
        graceMs: 3,
        cleanupMs: 0,
        source: '   abc',
        stop: '     ---r',
        started: '  a---b',
        completed: '----a',
        abandoned: '------(bc)',
      },
    );
  });
});

describe('dropped items', () => {
  const edits =
    (options) =>
    ({ shutdown, probe }) =>
      interval(1).pipe(
        take(6),
        takeUntil(shutdown.requested$),
        probe.entered(),
        boundedConcatMap(slowly(5), { capacity: 2, shutdown, ...options }),
        probe.finished(),
      );

  test('one that latestBy replaced is neither lost nor undrained', async () => {
    const sweep = sweepShutdown(edits({ latestBy: (n) => n % 2 }), {
      requireDrain: true,
      force: true,
    });
    await expect(sweep).resolves.toBeUndefined();
  });

  test.each([1, 2])('one that overflow pushed out of %d places is still lost', async (capacity) => {
    const build = edits({ latestBy: (n) => n % 3, overflow: 'drop-oldest', capacity });
    await expect(sweepShutdown(build)).rejects.toMatchObject({ lost: [1] });
  });

  const cancelling =
    (cancel$) =>
    ({ shutdown, probe }) => {
      const queue = new WorkQueue<string>({ capacity: 4, shutdown });
      const done$ = queue.consume((item) => timer(3).pipe(map(() => item))).pipe(probe.finished());
      for (const item of 'abc') {
        probe.enter(item);
        queue
          .submit$(item)
          .pipe(takeUntil(cancel$(item, shutdown)))
          .subscribe({ error() {} });
      }
      return done$;
    };

  test('nor is one that was cancelled, whether it waited or ran', async () => {
    const build = cancelling((item) => timer(item === 'b' ? 20 : 1));
    await expect(
      sweepShutdown(build, { requireDrain: true, force: true }),
    ).resolves.toBeUndefined();
  });

  test('one that the request itself cancelled is lost', async () => {
    const build = cancelling((_, shutdown) => shutdown.requested$);
    await expect(sweepShutdown(build)).rejects.toMatchObject({ lost: ['a', 'b', 'c'] });
  });

  test('in marbles, replaced and cancelled items are in the dropped lane', () => {
    expectShutdown(
      ({ shutdown, source$, work }) => {
        const queue = new WorkQueue<string>({ capacity: 2, latestBy: () => 'doc', shutdown });
        const send = (item) => queue.submit$(item).pipe(takeUntil(timer(4)));
        source$.pipe(take(1), mergeMap(send)).subscribe();
        source$.subscribe((item) => item !== 'a' && queue.offer(item));
        return queue.consume(work);
      },
      {
        source: '   abc',
        work: '     -----|',
        stop: '     ---r',
        dropped: '  --b-a',
        completed: '---------c',
        report: { ok: true },
      },
    );
  });
});

describe('requeue', () => {
  const retry = { attempts: 2, delayMs: 6, requeue: true };
  const flaky =
    (work) =>
    (item, { attempt }) =>
      item === 'a' && attempt === 1 ? throwError(() => new Error('busy')) : work(item);
  const build = ({ shutdown, probe }) =>
    pull('abcd').pipe(
      takeUntil(shutdown.requested$),
      probe.entered(),
      boundedConcatMap(flaky(slowly(2)), { capacity: 2, retry, shutdown }),
      probe.finished(),
    );

  test('an item that waits for another attempt finishes once, or comes back', async () => {
    await sweepShutdown(build, tight);
    await sweepShutdown(build, { requireDrain: true });
    await expect(sweepShutdown(build, { graceMs: 5, requireDrain: true })).rejects.toThrow(
      "Not drained: item 'a' came back unfinished.",
    );
  });

  test('in marbles it starts once, and others pass it', () => {
    expectShutdown(
      ({ shutdown, source$, work }) =>
        source$.pipe(
          takeUntil(shutdown.requested$),
          boundedConcatMap(flaky(work), { capacity: 2, retry, shutdown }),
        ),
      {
        source: '   ab',
        work: '     --|',
        stop: '     --r',
        started: '  ab',
        failed: '   ',
        completed: '---b----a',
      },
    );
  });
});
