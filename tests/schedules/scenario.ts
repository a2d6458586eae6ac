/*
 * A scenario is plain data: a small program, and the moments at which it is disturbed.
 *
 * It must stay valid when any element of a list, or any optional field, is taken out. That is how
 * `explain.ts` reduces one that fails.
 */
import type { Phase, RateOptions } from 'rx-drain';

export interface Scenario {
  /** Decides the items' keys, sizes and priorities. */
  salt: number;
  shutdown: ShutdownPlan;
  child?: ShutdownPlan;
  queue?: QueuePlan;
  chains: ChainPlan[];
  events: EventPlan[];
}

export interface ShutdownPlan {
  graceMs: number;
  cleanupMs: number;
  phaseLimitsMs?: Partial<Record<Phase, number>>;
  hooks: { phase: Phase; ms: number }[];
}

/** Whose `shutdown` option a stage gets. Without a child, `'child'` is the root too. */
export type Owner = 'root' | 'child';

export interface ChainPlan extends StreamPlan {
  source: SourcePlan;
  intoQueue?: true;
}

/** Stages in a row, and how they are subscribed. */
export interface StreamPlan {
  stages: StagePlan[];
  owner?: Owner;
  /** The option is left out, if `spawn`, the gate or a queue leads to the same shutdown. */
  findsOwner?: true;
  spawned?: true;
  drainTimeoutMs?: number;
}

export interface SourcePlan {
  kind: 'iterable' | 'async iterable' | 'subject' | 'burst';
  /** The wait before each item. Only the async iterable and the subject can wait. */
  gapsMs: number[];
  end?: 'error' | 'never';
  /** A pulled source is subscribed late: after another that has ended, or that has failed. */
  late?: { by: 'concat' | 'retry'; ms?: number };
  /** A source that cannot wait is merged with it. */
  beside?: Pick<SourcePlan, 'kind' | 'gapsMs'>;
  /** It is not followed by `takeUntil`. */
  ungated?: true;
}

export interface BufferPlan {
  capacity: number;
  overflow?: 'drop-newest' | 'drop-oldest';
  maxBytes?: number;
  /** The field of the item that is its `latestBy` key. */
  latestBy?: 'key' | 'topic';
  /** By default there is an `onAbandon` that returns at once. */
  handBack?: 'slowly' | 'in the report';
}

export interface StagePlan extends BufferPlan, WorkerPlan {
  operator: 'concatMap' | 'mergeMap' | 'batchMap' | 'buffer, run' | 'buffer, by hand' | 'for await';
  /** With these, it is the first branch of a `broadcast`. */
  siblings?: StagePlan[];
}

/** A handler and its policies. */
export interface WorkerPlan {
  /** What its calls do, in rotation. */
  work: Work[];
  concurrency?: number;
  ordered?: true;
  keyed?: true;
  batch?: { size: number; lingerMs?: number };
  retry?: RetryPlan;
  breaker?: { failures: number; openMs: number };
  timeoutMs?: number;
  rate?: RateOptions;
  controls?: Control[];
  checkpoint?: { ms?: number };
  deadLetter?: { ms?: number; fails?: true };
}

export interface RetryPlan {
  attempts: number;
  delayMs: number;
  jitter?: number;
  refusesOddErrors?: true;
  /** What `retry.delay` gives after a first attempt. After later ones it gives nothing. */
  firstDelayMs?: number;
  requeue?: true;
  hasOnRetry?: true;
}

/** One value of `concurrency$`, `rate$`, `paused$` or `until`. */
export interface Control {
  /** A number is the time since the subscription. */
  when: number | 'at first' | 'on steer';
  concurrency?: number;
  rate?: RateOptions;
  paused?: boolean;
  until?: true;
}

export const WORK_KINDS = [
  'nothing',
  'promise',
  'array',
  'observable',
  'iterable',
  'async iterable',
  'pull',
  'stage',
] as const;

export interface Work {
  kind: (typeof WORK_KINDS)[number];
  results: number;
  /** The wait before each step. Without it, the work is as prompt as its kind allows. */
  ms?: number;
  cpuMs?: number;
  end?: 'error' | 'never';
  /** It listens to its signal, and a promise then rejects. */
  heedsSignal?: true;
  /** An Observable holds something, such as a lock, until its teardown. */
  holdsUntilTeardown?: true;
}

export interface QueuePlan extends BufferPlan {
  owner?: Owner;
  /** It joins through its first consumer. Only `owners.ts` sets this. */
  findsOwner?: true;
  prioritized?: true;
  maxWaiting?: number;
  watched?: true;
  senders: SenderPlan[];
  consumers: ConsumerPlan[];
}

export interface SenderPlan {
  method: 'offer' | 'put' | 'put$' | 'reserve' | 'submit' | 'submit$';
  gapsMs: number[];
  /** It sends the next item without waiting for the answer. */
  hasty?: true;
  handle?: 'released' | 'leaked';
  /** For a `submit`, the signal cancels the item. A `submit$` is unsubscribed instead. */
  givesUp?: { by: 'timeoutMs' | 'signal'; ms: number };
  /** What becomes of a permit. By default it is filled at once. */
  permit?: { ms: number; unused?: true };
}

export interface ConsumerPlan extends WorkerPlan, StreamPlan {
  /** With a `batch`, `'consume'` is `consumeBatches`. */
  method: 'consume' | 'take' | 'for await';
  joinsAt?: number;
  /** A `take` loop's signal aborts after this long. */
  givesUpMs?: number;
}

export const ACTIONS = [
  'request',
  'force',
  'request child',
  'force child',
  'unsubscribe first',
  'unsubscribe last',
  'look',
  'steer',
] as const;

export const QUEUE_ACTIONS = [
  'offer',
  'put',
  'close',
  'close after producers',
  'abort',
  'pause',
  'resume',
  'cancel first',
  'cancel last',
] as const;

export type Action = (typeof ACTIONS)[number] | (typeof QUEUE_ACTIONS)[number];

/** The places where the library calls the program, and so where the program can call back in. */
export type Callback =
  | 'handler'
  | 'subscriber'
  | 'stream end'
  | 'teardown'
  | 'signal'
  | 'source'
  | 'onAbandon'
  | 'onDrop'
  | 'deadLetter'
  | 'retry.when'
  | 'onRetry'
  | 'onCheckpoint'
  | 'submit$'
  | 'stats$'
  | 'put$'
  | 'hook';

/** An action such as `abort` is when a call back in finds the library at its least tidy. */
export type Place = Callback | 'any callback' | 'any callback of an action';

/** An action at a time, or from inside the nth call of a callback. */
export type EventPlan = { action: Action } & ({ at: number } | { inside: Place; nth: number });
