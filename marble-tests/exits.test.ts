import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { ReadableStream } from 'node:stream/web';
import { NEVER, filter, finalize, map, pipe, takeUntil, tap } from 'rxjs';
import {
  Shutdown,
  boundedConcatMap,
  boundedMergeMap,
  broadcast,
  pull,
  toAsyncIterable,
} from 'rx-drain';
import { sweepShutdown } from 'rx-drain/testing';
import { abandonLog, inVirtualTime, record, sleep, taking } from './helpers';

const ITEMS = [0, 1, 2, 3, 4, 5];
const STOPS = { graceMs: 4, cleanupMs: 20, force: true, requireDrain: false };
const upper = map((item: string) => item.toUpperCase());

describe('broadcast', () => {
  test('gives every item to each branch, and merges the results', () =>
    inVirtualTime(({ cold, expectObservable, expectSubscriptions }) => {
      const source$ = cold('-a---b|');
      const branches = broadcast(
        boundedConcatMap(taking(1), { capacity: 1 }),
        pipe(boundedConcatMap(taking(3), { capacity: 1 }), upper),
      );
      expectObservable(source$.pipe(branches)).toBe('--a-A-b-(B|)');
      expectSubscriptions(source$.subscriptions).toBe('^-----!');
    }));

  test('is paced by its slowest branch, and routes with a filter', () =>
    inVirtualTime(({ expectObservable }) => {
      const vowels = pipe(
        filter((item) => item === 'e'),
        boundedConcatMap((item: string) => [item], { capacity: 1 }),
        upper,
      );
      const branches = broadcast(
        vowels,
        boundedConcatMap((item) => taking(5)(item).pipe(filter(() => false)), { capacity: 1 }),
      );
      expectObservable(pull('bcde').pipe(branches)).toBe('10ms E 9ms |');
    }));

  test('fails with a branch, and the others hand back', () => {
    const onAbandon = abandonLog();
    inVirtualTime(({ cold, expectObservable, expectSubscriptions }) => {
      const source$ = cold('ab------|');
      const branches = broadcast(
        boundedConcatMap(() => cold('---#'), { capacity: 2 }),
        boundedConcatMap(taking(9), { capacity: 2, onAbandon }),
      );
      expectObservable(source$.pipe(branches)).toBe('---#');
      expectSubscriptions(source$.subscriptions).toBe('^--!');
    });
    expect(onAbandon.calls).toEqual(['a interrupted, b queued']);
  });

  test.each([
    ['completes if it is gated', true, 'complete'],
    ['fails if it is not', false, expect.objectContaining({ code: 'DRAIN_ABORTED' })],
  ])('subscribed after the stop, %s', async (_, isGated, end) => {
    const shutdown = new Shutdown();
    shutdown.request();
    await shutdown.done;
    const handler = jest.fn();
    const stage = boundedConcatMap(handler, { capacity: 1, shutdown });
    const gate = takeUntil(isGated ? shutdown.requested$ : NEVER);
    expect(record(pull(ITEMS).pipe(gate, broadcast(stage, stage))).end).toEqual(end);
    expect(handler).not.toHaveBeenCalled();
  });

  test('finishes or hands back every item in every branch, at any stop', () =>
    sweepShutdown(({ shutdown, probe }) => {
      const branch = (ms) =>
        pipe(
          map((item) => `${ms}:${item}`),
          boundedConcatMap(taking(ms), { capacity: 2, shutdown }),
        );
      return pull(ITEMS).pipe(
        takeUntil(shutdown.requested$),
        tap((item) => [1, 3].forEach((ms) => probe.enter(`${ms}:${item}`))),
        broadcast(branch(1), branch(3)),
        probe.finished(),
      );
    }, STOPS));
});

describe('onCheckpoint', () => {
  test('waits for a slow item, while the other workers go on', () =>
    inVirtualTime(({ cold, expectObservable, expectSubscriptions, at }) => {
      const source$ = cold('abc|');
      const seen = [];
      const stage = boundedMergeMap((item) => taking(item === 'b' ? 5 : 1)(item), {
        capacity: 2,
        concurrency: 2,
        onCheckpoint: (item) => seen.push(item),
      });
      expectObservable(source$.pipe(stage)).toBe('-a-c--(b|)');
      expectSubscriptions(source$.subscriptions).toBe('^--!');
      at(5, () => expect(seen).toEqual(['a']));
      at(7, () => expect(seen).toEqual(['a', 'c']));
    }));

  test('has committed exactly the finished prefix when resources close, at any stop', () =>
    sweepShutdown(({ shutdown, probe }) => {
      const done = new Set();
      let committed = -1;
      let mismatch;
      shutdown.defer('store', () => {
        mismatch = committed + 1 !== [...ITEMS, ITEMS.length].find((item) => !done.has(item));
        if (mismatch) probe.enter(`a checkpoint of ${committed}`);
      });
      return pull(ITEMS).pipe(
        takeUntil(shutdown.requested$),
        probe.entered(),
        boundedMergeMap((item) => taking([3, 1, 6, 1, 2, 4][item])(item), {
          ...{ capacity: 2, concurrency: 2, shutdown },
          onCheckpoint: (item) => sleep(2).then(() => (committed = item)),
        }),
        tap((item) => done.add(item)),
        probe.finished(),
      );
    }, STOPS));
});

describe('toAsyncIterable', () => {
  test('feeds stream.pipeline', async () => {
    const written = [];
    const write = (item, _, done) => void (written.push(item), setImmediate(done));
    await pipeline(
      toAsyncIterable(pull(ITEMS), { capacity: 1 }),
      new Writable({ objectMode: true, write }),
    );
    expect(written).toEqual(ITEMS);
  });

  test('is paced by ReadableStream.from, and hands back when that is cancelled', async () => {
    const onAbandon = abandonLog();
    const reader = ReadableStream.from(
      toAsyncIterable(pull(ITEMS), { capacity: 2, onAbandon }),
    ).getReader();
    expect((await reader.read()).value).toBe(0);
    await reader.cancel();
    expect(onAbandon.calls).toEqual(['0 interrupted', '1 queued, 2 queued']);
  });

  test('unsubscribes and hands back when its loop is left', async () => {
    const onAbandon = abandonLog();
    const closed = jest.fn();
    for await (const item of toAsyncIterable(pull(ITEMS).pipe(finalize(closed)), {
      capacity: 2,
      onAbandon,
    }))
      if (item === 1) break;
    expect(closed).toHaveBeenCalledTimes(1);
    expect(onAbandon.calls).toEqual(['1 interrupted', '2 queued, 3 queued']);
  });

  test('finishes or hands back every item, at any stop', () =>
    sweepShutdown(async ({ shutdown, probe }) => {
      const items$ = pull(ITEMS).pipe(takeUntil(shutdown.requested$), probe.entered());
      for await (const item of toAsyncIterable(items$, { capacity: 2, shutdown }))
        probe.finish(await sleep(3, item));
    }, STOPS));
});
