/* Faults to plant in front of the public API, each with the rule that must catch it. */
import {
  Observable,
  catchError,
  defer,
  EMPTY,
  identity,
  mergeMap,
  of,
  pipe,
  filter,
  map,
  merge,
  share,
  skip,
  NEVER,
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

const retries = (change: Partial<real.RetryOptions>) =>
  stages(({ retry }) => ({ retry: retry && { ...retry, ...change } }));

const checkpoints = (wrap: (commit: (item: unknown) => unknown) => (item: unknown) => unknown) =>
  stages(({ onCheckpoint }) => ({ onCheckpoint: onCheckpoint && wrap(onCheckpoint) }));

/** A queue whose `submit` passes through `change`. */
function submits(change: (answer: Promise<unknown>) => Promise<unknown>, heedsSignal = true) {
  return {
    WorkQueue: class extends real.WorkQueue<unknown> {
      override submit(item: unknown, options?: real.WaitOptions) {
        return change(super.submit(item, heedsSignal ? options : undefined));
      }
    },
  };
}

/** Stages that commit each item as its handler starts. */
function hastyCheckpoints(handler: real.Handler<unknown, unknown>, options: Options) {
  const commitFirst: typeof handler = (item, context) => {
    options.onCheckpoint?.(item);
    return handler(item, context);
  };
  return real.boundedMergeMap(commitFirst, { concurrency: 1, ...options, onCheckpoint: undefined });
}

type Branch = MonoTypeOperatorFunction<unknown>;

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
  ['exceeds capacity', 'capacity', stages(({ capacity }) => ({ capacity: capacity! + 1 }))],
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
    'keeps an item from one branch',
    'broadcast',
    {
      broadcast: (first: Branch, ...rest: Branch[]) =>
        real.broadcast(pipe(skip(1), first), ...rest),
    },
  ],
  [
    'lets one branch pace a broadcast',
    'demand',
    {
      broadcast:
        (...branches: Branch[]): Branch =>
        (source$) => {
          const shared$ = source$.pipe(share());
          return merge(...branches.map((branch) => branch(shared$)));
        },
    },
  ],
  [
    'loses what a loop leaves',
    'exactly once',
    {
      toAsyncIterable: (source$: never, options: Options) =>
        real.toAsyncIterable(source$, { ...options, onAbandon: () => {} }),
    },
  ],
  ['commits an item as it starts', 'checkpoint', { boundedMergeMap: hastyCheckpoints }],
  [
    'does not await a checkpoint',
    'checkpoint',
    checkpoints((commit) => (item) => void commit(item)),
  ],
  ['never commits', 'checkpoint', checkpoints(() => () => {})],
  [
    'commits after resources close',
    'resources',
    checkpoints((commit) => (item) => void Promise.resolve(item).then(commit)),
  ],
  [
    "does not pace a handler's pull",
    'demand',
    {
      pull: (source: never, options?: real.PullOptions<unknown>) =>
        real.pull(source, options ?? { demand: null }),
    },
  ],
  [
    'does not pace a source that is subscribed late',
    'demand',
    {
      pull(source: never, options?: real.PullOptions<unknown>) {
        const madeAt = Date.now();
        return defer(() =>
          real.pull(source, Date.now() > madeAt ? { ...options, demand: null } : options),
        );
      },
    },
  ],
  [
    'refuses a pushed item beside a paced source',
    'overflow',
    stages(({ capacity }) => ({ capacity, maxBytes: 4, sizeOf: () => 4 })),
  ],
  [
    'warns of nothing',
    'warning',
    results(() => map((item) => (console.warn('rx-drain UNPACED_SOURCE'), item))),
  ],
  ['answers a submit with no result', 'submit', submits((answer) => answer.then(() => {}))],
  ['resolves a submit that failed', 'submit', submits((answer) => answer.catch(() => {}))],
  [
    'never rejects a submit',
    'submit',
    submits((answer) => answer.catch(() => new Promise(() => {}))),
  ],
  ['ignores a cancellation', 'submit', submits((answer) => answer, false)],
  [
    'drops results from submit$',
    'submit',
    {
      WorkQueue: class extends real.WorkQueue<unknown> {
        override submit$(item: unknown, options?: real.WaitOptions) {
          return super.submit$(item, options).pipe(skip(1));
        }
      },
    },
  ],
  ['ignores latestBy', 'latest', stages(() => ({ latestBy: undefined }))],
  [
    'exceeds concurrency$',
    'concurrency',
    stages(({ concurrency$ }) => ({ concurrency$: concurrency$ && of(9) })),
  ],
  ['ignores rate$', 'rate', stages(() => ({ rate$: undefined }))],
  ['ignores paused$', 'pause', stages(() => ({ paused$: undefined }))],
  [
    'never resumes',
    'stall',
    stages(({ paused$ }) => ({ paused$: paused$?.pipe(filter(Boolean)) })),
  ],
  ['ignores until', 'until', stages(() => ({ until: NEVER }))],
  ['ignores retry.delay', 'retry', retries({ delay: undefined })],
  ['ignores retry.requeue', 'stall', retries({ requeue: false })],
  ['ignores onRetry', 'onRetry', stages(() => ({ onRetry: undefined }))],
  ['ignores breaker', 'breaker', stages(() => ({ breaker: undefined }))],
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

/** What a scenario's JSON must hold for a rare fault to show, so that others need not be played. */
const NEEDS: Record<string, RegExp> = {
  'ignores priority': /prioritized/,
  'ignores maxWaiting': /maxWaiting/,
  'ignores key': /keyed/,
  'ignores timeoutMs': /"timeoutMs":/,
  'has a late drainTimeout': /drainTimeoutMs/,
  'lets one branch pace a broadcast': /siblings/,
  'ignores a cancellation': /"submit"/,
  'drops results from submit$': /"submit\$"/,
  'ignores latestBy': /latestBy/,
  'exceeds concurrency$': /"when":[^,]+,"concurrency"/,
  'ignores rate$': /"when":[^,]+,"rate"/,
  'ignores paused$': /paused/,
  'never resumes': /paused/,
  'ignores until': /until/,
  'ignores retry.delay': /firstDelayMs/,
  'ignores breaker': /breaker/,
};

export const faults = FAULTS.map(([name, rule, parts]) => ({
  name,
  rule,
  needs: NEEDS[name],
  library: { ...real, ...parts } as Library,
}));
