import {
  concatMap,
  defer,
  interval,
  map,
  merge,
  mergeMap,
  take,
  takeUntil,
  tap,
  timer,
} from 'rxjs';
import {
  WorkQueue,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
  drainTimeout,
  pull,
  shield,
} from 'rx-drain';
import { sweepShutdown, type SweepContext } from 'rx-drain/testing';
import { runsOf } from '../tests/testing/helpers';
import { taking } from './helpers';

const ITEMS = [0, 1, 2, 3, 4, 5, 6];
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Uneven, so that items overtake one another, and some end in the deadline's own frame. */
const durationOf = (input) => [3, 1, 5, 0, 2, 6, 4][[input].flat()[0]];

/** The kinds of handler. Each gives its input back, or throws what `check` throws. */
const handlers = {
  'an Observable': (check) => (input, context) =>
    taking(durationOf(input))(input).pipe(tap(() => check(input, context))),
  'a promise': (check) => async (input, context) => {
    await sleep(durationOf(input));
    check(input, context);
    return input;
  },
  'a promise that heeds its signal': (check) => async (input, context) => {
    await sleep(durationOf(input));
    context.signal.throwIfAborted();
    check(input, context);
    return input;
  },
  'an async generator': (check) =>
    async function* (input, context) {
      await sleep(durationOf(input));
      check(input, context);
      yield input;
    },
};

const failing = (when) => (input, context) => {
  if (when([input].flat()[0], context)) throw new Error('failed');
};
const failsAtFirst = failing((item, { attempt }) => item % 2 === 0 && attempt === 1);
const failsForGood = failing((item) => item === 2);
const deadLetter = () => sleep(2);

/** Options for `consume`, and how the handler fails under them. */
const policies = {
  'no policy': [{}],
  concurrency: [{ concurrency: 3 }],
  ordered: [{ concurrency: 3, ordered: true }],
  key: [{ concurrency: 2, key: (item) => item % 2 }],
  'key and ordered': [{ concurrency: 3, ordered: true, key: (item) => item % 2 }],
  rate: [{ concurrency: 2, rate: { limit: 2, perMs: 5 } }],
  retry: [{ retry: { attempts: 2, delayMs: 2 } }, failsAtFirst],
  'a retry long after the deadline': [{ retry: { attempts: 2, delayMs: 60_000 } }, failsAtFirst],
  'a failure': [{ concurrency: 2 }, failsForGood],
  deadLetter: [{ deadLetter }, failsForGood],
  timeoutMs: [{ concurrency: 2, timeoutMs: 4, deadLetter }],
  'all at once': [
    {
      ...{ concurrency: 3, ordered: true, key: (item) => item % 2, timeoutMs: 4, deadLetter },
      ...{ retry: { attempts: 2, delayMs: 1 }, rate: { limit: 3, perMs: 4 } },
    },
    failsAtFirst,
  ],
  batches: [{ size: 2 }],
  'lingering batches': [{ size: 3, lingerMs: 2, concurrency: 2, ordered: true }],
  'failing batches': [{ size: 2, retry: { attempts: 2, delayMs: 1 }, deadLetter }, failsForGood],
};

/**
 * Sweeps with a deadline that cuts most drains short, forced too, and then with time to spare.
 * Each is tried with and without time for interrupted promises to settle.
 */
async function sweep(build: (context: SweepContext) => unknown, requireDrain = true) {
  const budgets = [
    { graceMs: 4, cleanupMs: 20, force: true, requireDrain: false },
    { graceMs: 9, cleanupMs: 8, requireDrain: false },
    { graceMs: 3_600_000, requireDrain },
  ];
  for (const budget of budgets) {
    expect(await runsOf(build, budget)).toBeGreaterThan(4);
  }
}

const gated = (source$, { shutdown, probe }: SweepContext) =>
  source$.pipe(takeUntil(shutdown.requested$), probe.entered());

const stageOf = (handler, options) =>
  options.size
    ? boundedBatchMap(handler, options)
    : boundedMergeMap(handler, { concurrency: 1, ...options });

describe.each(Object.entries(handlers))('with %s', (_, handlerOf) => {
  const plain = handlerOf(() => {});

  describe.each(Object.entries(policies))('%s', (name, [policy, check = () => {}]) => {
    const handler = handlerOf(check);
    const drains = name !== 'a failure';

    test('in a stage', () =>
      sweep(
        ({ shutdown, probe }) =>
          gated(pull(ITEMS), { shutdown, probe }).pipe(
            stageOf(handler, { ...policy, capacity: 3, shutdown }),
            probe.finished(),
          ),
        drains,
      ));

    test('before a slower stage', () =>
      sweep(
        ({ shutdown, probe }) =>
          gated(pull(ITEMS), { shutdown, probe }).pipe(
            stageOf(handler, { ...policy, capacity: 3, name: 'fast', shutdown }),
            boundedConcatMap(taking(4), { capacity: 3, name: 'slow', shutdown }),
            probe.finished(),
          ),
        drains,
      ));

    test('in a WorkQueue', () =>
      sweep(({ shutdown, probe }) => {
        const queue = new WorkQueue({ capacity: 3, shutdown });
        const results$ =
          'size' in policy ? queue.consumeBatches(handler, policy) : queue.consume(handler, policy);
        shutdown.spawn('feed', () => queue.feed(gated(pull(ITEMS), { shutdown, probe })));
        shutdown.spawn('consume', () => results$.pipe(probe.finished()));
      }, drains));
  });

  test.each(['error', 'drop-newest', 'drop-oldest'] as const)('overflow: %s', (overflow) =>
    sweep(
      ({ shutdown, probe }) =>
        gated(interval(1).pipe(take(ITEMS.length)), { shutdown, probe }).pipe(
          boundedConcatMap(plain, { capacity: 1, overflow, onDrop: probe.handBack, shutdown }),
          probe.finished(),
        ),
      false,
    ),
  );

  test('maxBytes', () =>
    sweep(({ shutdown, probe }) =>
      gated(pull(ITEMS), { shutdown, probe }).pipe(
        boundedConcatMap(plain, { capacity: 9, maxBytes: 6, sizeOf: (item) => item, shutdown }),
        probe.finished(),
      ),
    ));

  test('an async source, whose late items go to onUnsent', () =>
    sweep(({ shutdown, probe }) => {
      async function* read() {
        for (const item of ITEMS) {
          await sleep(2);
          probe.enter(item);
          yield item;
        }
      }
      return pull(read, { onUnsent: probe.handBack, shutdown }).pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(plain, { capacity: 1, shutdown }),
        probe.finished(),
      );
    }, false));

  test('jobs under a Shutdown', () =>
    sweep(({ shutdown, probe }) =>
      gated(pull(ITEMS), { shutdown, probe }).pipe(
        boundedBuffer({ capacity: 2, concurrency: 2, shutdown }),
        mergeMap((job) => job.run(plain)),
        probe.finished(),
      ),
    ));

  test('jobs under drainTimeout', async () => {
    const build = ({ shutdown, probe }: SweepContext) =>
      gated(pull(ITEMS), { shutdown, probe }).pipe(
        boundedBuffer({
          capacity: 2,
          onAbandon: (items) => probe.handBack(items.map(({ item }) => item)),
        }),
        concatMap((job) => job.run(plain)),
        probe.finished(),
        drainTimeout(shutdown.requested$, 4),
      );
    await expect(sweepShutdown(build, { graceMs: 4 })).resolves.toBeUndefined();
  });

  test('two stages, the second under a child', () =>
    sweep(({ shutdown, probe }) =>
      gated(pull(ITEMS), { shutdown, probe }).pipe(
        boundedMergeMap(taking(1), { capacity: 1, concurrency: 2, shutdown }),
        boundedConcatMap(plain, { capacity: 1, shutdown: shutdown.child('slow') }),
        probe.finished(),
      ),
    ));

  test('a queue with priorities, blocked senders and two consumers', () =>
    sweep(({ shutdown, probe }) => {
      const queue = new WorkQueue<number>({ capacity: 2, priority: (item) => item % 3, shutdown });
      for (const item of ITEMS)
        queue.put(item).then(
          () => probe.enter(item),
          () => {},
        );
      return merge(queue.consume(plain), queue.consume(plain)).pipe(probe.finished());
    }));

  test('follow-up work for a second queue, through a handle', () =>
    sweep(({ shutdown, probe }) => {
      const receipts = new WorkQueue<number>({ capacity: 1, name: 'receipts', shutdown });
      const results$ = gated(pull(ITEMS), { shutdown, probe }).pipe(
        boundedConcatMap(plain, { capacity: 1, shutdown }),
      );
      shutdown.spawn('orders', () => receipts.feed(results$));
      shutdown.spawn('receipts', () => receipts.consume(taking(4)).pipe(probe.finished()));
    }));
});

describe('a WorkQueue without RxJS', () => {
  const consumers = {
    take: async (queue, finish) => {
      for (let claim; (claim = await queue.take().catch(() => undefined)); claim.done()) {
        await sleep(durationOf(claim.value));
        finish(claim.value);
      }
    },
    'for await': async (queue, finish) => {
      for await (const item of queue) {
        await sleep(durationOf(item));
        finish(item);
      }
    },
  };

  test.each(Object.entries(consumers))('permits, and %s', (_, consume) =>
    sweep(({ shutdown, probe }) => {
      const queue = new WorkQueue<number>({ capacity: 2, shutdown });
      shutdown.spawn('consume', () => consume(queue, probe.finish));
      shutdown.spawn('produce', async () => {
        for (const item of ITEMS) {
          const permit = await queue.reserve().catch(() => undefined);
          if (!permit) return;
          await sleep(1);
          permit.put(item);
          probe.enter(item);
        }
      });
    }),
  );
});

test('a shield sees its section through', () =>
  sweep(({ shutdown, probe }) => {
    const transfer = (item) =>
      defer(() => {
        probe.enter(item);
        return timer(3).pipe(
          map(() => item),
          probe.finished(),
        );
      }).pipe(shield(shutdown, 'transfer'));
    return pull(ITEMS).pipe(
      takeUntil(shutdown.requested$),
      boundedConcatMap(transfer, { capacity: 2, shutdown }),
    );
  }));
