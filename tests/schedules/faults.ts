/* Faults to plant in front of the public API, each with the rule that must catch it. */
import {
  Observable,
  catchError,
  EMPTY,
  identity,
  mergeMap,
  of,
  pipe,
  type MonoTypeOperatorFunction,
} from 'rxjs';
import * as real from 'rx-drain';
import type { Library } from './world.js';

type Options = real.StageOptions<unknown> & real.ConsumeOptions<unknown>;
type Items = real.Abandoned<unknown>[];

/** Stage operators that get other options than they were given, or whose results are changed. */
function stages(
  change: (options: Options) => Partial<Options>,
  after: () => MonoTypeOperatorFunction<unknown> = () => identity,
) {
  const wrap =
    (operator: (handler: never, options: never) => MonoTypeOperatorFunction<unknown>) =>
    (handler: never, options: Options) =>
      pipe(operator(handler, { ...options, ...change(options) } as never), after());
  return {
    boundedConcatMap: wrap(real.boundedConcatMap),
    boundedMergeMap: wrap(real.boundedMergeMap),
    boundedBatchMap: wrap(real.boundedBatchMap),
  };
}

const results = (after: () => MonoTypeOperatorFunction<unknown>) => stages(() => ({}), after);

const handBacks = (change: (items: Items) => Items) =>
  stages(({ onAbandon }) => ({ onAbandon: onAbandon && ((items) => onAbandon(change(items))) }));

const restate = (from: string, to: string) =>
  handBacks(
    (items) => items.map((each) => (each.state === from ? { ...each, state: to } : each)) as Items,
  );

function queues(change: Partial<real.WorkQueueOptions<unknown>>) {
  return {
    WorkQueue: class extends real.WorkQueue<unknown> {
      constructor(options: real.WorkQueueOptions<unknown>) {
        super({ ...options, ...change });
      }
    },
  };
}

function shutdowns(change: (options: real.ShutdownOptions) => real.ShutdownOptions) {
  return {
    Shutdown: class extends real.Shutdown {
      constructor(options: real.ShutdownOptions) {
        super({ ...options, ...change(options) });
      }
    },
  };
}

const FAULTS: [name: string, rule: string, parts: object][] = [
  ['loses a handed-back item', 'exactly once', handBacks((items) => items.slice(1))],
  ['hands an item back twice', 'exactly once', handBacks((items) => [...items, items.at(-1)!])],
  ['emits a result twice', 'exactly once', results(() => mergeMap((item) => of(item, item)))],
  ['loses results', 'exactly once', results(() => mergeMap(() => EMPTY))],
  ['forgets onUnsent', 'exactly once', { pull: (source: never) => real.pull(source) }],
  ['calls interrupted work queued', 'state', restate('interrupted', 'queued')],
  ['calls a pending promise interrupted', 'state', restate('running', 'interrupted')],
  ['calls finished work interrupted', 'state', restate('undelivered', 'interrupted')],
  ['hands back the youngest first', 'order', handBacks((items) => items.toReversed())],
  ['ignores ordered', 'order', stages(() => ({ ordered: false }))],
  ['ignores priority', 'order', queues({ priority: undefined })],
  ['exceeds capacity', 'capacity', stages(({ capacity }) => ({ capacity: capacity + 1 }))],
  ['ignores maxWaiting', 'capacity', queues({ maxWaiting: undefined })],
  [
    'exceeds concurrency',
    'concurrency',
    stages(({ concurrency: n }) => ({ concurrency: n && n + 1 })),
  ],
  ['leaves slots unused', 'stall', stages(({ concurrency: n }) => ({ concurrency: n && 1 }))],
  ['ignores key', 'key', stages(() => ({ key: undefined }))],
  [
    'exceeds rate',
    'rate',
    stages(({ rate }) => ({ rate: rate && { ...rate, limit: rate.limit + 1 } })),
  ],
  [
    'retries at once',
    'retry',
    stages(({ retry }) => ({ retry: retry && { ...retry, delayMs: 0 } })),
  ],
  ['ignores timeoutMs', 'timeout', stages(() => ({ timeoutMs: undefined }))],
  ['completes after an abort', 'false success', results(() => catchError(() => EMPTY))],
  ['is late', 'deadline', shutdowns(({ graceMs = 0 }) => ({ graceMs: graceMs + 1 }))],
  ['gives up early', 'needless stop', shutdowns(() => ({ graceMs: 0 }))],
  [
    'has a late drainTimeout',
    'deadline',
    { drainTimeout: (notifier: never, ms: number) => real.drainTimeout(notifier, ms + 1) },
  ],
  [
    'leaves a timer',
    'timer left',
    results(
      () => (source$) =>
        new Observable((subscriber) => {
          setTimeout(() => {}, 60_000);
          return source$.subscribe(subscriber);
        }),
    ),
  ],
  [
    'throws from a timer',
    'unhandled error',
    stages(() => {
      setTimeout(() => JSON.parse(''));
      return {};
    }),
  ],
  [
    'miscounts',
    'counts',
    {
      WorkQueue: class extends real.WorkQueue<unknown> {
        override stats() {
          const stats = super.stats();
          return { ...stats, completed: stats.completed + stats.failed, failed: 0 };
        }
      },
    },
  ],
];

export const faults = FAULTS.map(([name, rule, parts]) => ({
  name,
  rule,
  library: { ...real, ...parts } as Library,
}));
