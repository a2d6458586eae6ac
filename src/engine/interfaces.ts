/* What the rest of the library sees of a stage: an interface to look at it, one to stop it, one to fill it. */
import type { After } from '../support/clock.js';
import type { Abandoned } from './abandoned.js';
import type { DemandLine } from './demand.js';
import type { Entry, Label, Origin, Outcome } from './entry.js';
import type { Counts, StageWatcher } from './ledger.js';
import type { StageSubscriber } from './stage-subscriber.js';
import type { Failure } from '../support/errors.js';

/** What one consumer is doing now. */
export interface ConsumerView<T> {
  readonly concurrency: number;
  /** The items, or batches, that it has started, oldest first. */
  readonly slots: {
    entries: Entry<T> | undefined;
    startedAt: number;
    isBackingOff: boolean;
    isUnsettled: boolean;
  }[];
  /** What its policies have to add. */
  readonly status: Readonly<ConsumerStatus>;
  readonly hasPolicy: boolean;
  readonly waitsForNextStage: boolean;
  /** The task that it runs under. */
  readonly taskName: string | undefined;
}

export interface ConsumerStatus {
  rates?: readonly RateView[];
  /** The earliest time at which its rate lets an attempt start. */
  nextStartAt?: number;
  isPaused?: boolean;
  isBreakerOpen?: boolean;
  waitingFor?: WaitReason[];
}

export interface RateView {
  readonly options: { limit: number; perMs: number; cost?: unknown };
  readonly isShared: boolean;
}

export type WaitReason = 'rate' | 'hold' | 'group' | 'next-stage';

export interface StageView<T = unknown> {
  readonly name: string;
  readonly capacity: number;
  readonly counts: Readonly<Counts>;
  /** The size of the queued items. */
  readonly bytes: number;
  readonly openPermits: number;
  readonly oldest: Entry<T> | undefined;
  readonly consumers: readonly ConsumerView<T>[];
  readonly intake:
    Pick<Intake, 'senders' | 'blocked' | 'stored' | 'storeError' | 'caughtUp'> | undefined;
  readonly isPaused: boolean;
  /** Nothing more is accepted, except by permit. */
  readonly isClosed: boolean;
  readonly isAborted: boolean;
  readonly isEnded: boolean;
  /** Whether items are on their way back, or a callback is awaited. */
  readonly isHandingBack: boolean;
  readonly hasOnAbandon: boolean;
  /** The errors of the source and of the handler that ended the stage. */
  readonly errors: readonly unknown[];
  readonly leftovers: Leftovers<T>;
  /** @returns A function that stops watching. */
  watch(watcher: StageWatcher<T>): () => void;
}

/** What a stage has handed back. */
export interface Leftovers<T> {
  /** How many items, those that `onAbandon` took included, but not those of a planned end. */
  readonly count: number;
  /** The items that no `onAbandon` took. */
  readonly untaken: readonly Abandoned<T>[];
  /** Those, and all that were abandoned since the stage closed. */
  readonly reported: readonly Abandoned<T>[];
}

export interface Stoppable<T = unknown> extends StageView<T> {
  /** Whether a handler of its can see its signal, and so may send follow-up work with that. */
  readonly maySend: boolean;
  /** Starts a partial batch now. */
  flush(): void;
  /** A shutdown was requested, or has reached a phase. */
  notice(): void;
  /** An abort is coming: start nothing new. */
  halt(): void;
  abort(error: unknown): void;
  /** Stops waiting for anything, and ends. */
  giveUp(): void;
}

export interface Fillable<T> extends StageView<T> {
  readonly demand: DemandLine;
  readonly after: After;
  readonly isFull: boolean;
  readonly isWatched: boolean;
  /** Makes an item's entry. Throws if the item can never be accepted. */
  measure(item: T, origin?: Origin): Entry<T>;
  /** Whether the entry would take the place of one that waits, and so needs no room. */
  replaces(entry: Entry<T>): boolean;
  /** Accepts an entry for which there is room. */
  accept(entry: Entry<T>): void;
  /**
   * Accepts an entry from a sender that can take a no, if there is room or `overflow` makes some.
   *
   * @param mayMakeRoom - A waiting item may start for its sake, though the time slice is spent.
   */
  offer(entry: Entry<T>, mayMakeRoom: boolean): boolean;
  refuse(item: T): void;
  /** Takes a place for a permit or, with -1, gives it back. */
  reserve(count: 1 | -1): void;
  /** Takes one accepted item out, wherever it is. By default it counts as dropped. */
  cancel(entry: Entry<T>, reason: unknown, outcome?: Outcome): void;
  /** No more items are expected, so batches do not wait to fill. */
  expectNoMore(): void;
  /** Accepts nothing more. Consumers end once the rest is drained, with `failure` if given. */
  close(failure?: Failure): void;
  run(): void;
  /** Runs user code in the loop, once the stage is in order. */
  soon(work: () => void): void;
  enter(): StageSubscriber | undefined;
  leave(outer: StageSubscriber | undefined): void;
  report(callback: string, error: unknown): void;
}

/** Whatever fills a stage: a subscription, a queue's senders, or a store. */
export interface Intake {
  /** The stage was aborted. @returns The error of a source that an earlier stage was draining. */
  stop(error: unknown): Failure | void;
  /** Take in nothing more, and let the stage drain. */
  finish?(): void;
  /** A shutdown was requested, or has reached a phase. */
  notice?(): void;
  /** Whether it has been stopped by other means than a shutdown, and can take items back. */
  isStopping?(): boolean;
  /** How many senders wait for room, and the names of the open producer handles. */
  senders?(): { waiting: number; producers: string[] };
  /** The names of those handles that wait for room. */
  blocked?(): string[];
  /** The latest count of the store that it takes from, once there is one. */
  stored?(): StoredCounts | undefined;
  /** Resolves once that store has nothing for it to start now. */
  caughtUp?(): Promise<void>;
  /** The `reason` of the `StoreError` that it is waiting out. */
  storeError?(): string | undefined;
}

/** What a durable queue's `stats()` gave, `ageMs` ago. */
export interface StoredCounts {
  ready: number;
  delayed: number;
  /** RabbitMQ does not tell. */
  claimed: number | null;
  dead: number;
  ageMs: number;
}

/** How a stage is set up. */
export interface StagePlan<T> {
  name: string;
  capacity: number;
  maxBytes?: number | undefined;
  overflow?: 'error' | 'drop-newest' | 'drop-oldest' | undefined;
  onDrop?: ((item: T) => void) | undefined;
  onAbandon?: ((items: Abandoned<T>[]) => unknown) | undefined;
  /** Throws if the item can never be accepted. */
  labelOf?: ((item: T) => Label) | undefined;
}
