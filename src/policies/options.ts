import type { Observable, ObservableInput } from 'rxjs';
import type { Abandoned } from '../engine/abandoned.js';
import type { BatchContext, HandlerContext } from '../engine/context.js';
import { checkDemand, type Demand } from '../engine/demand.js';
import {
  checkChoice,
  checkCount,
  checkDuration,
  checkObservables,
  checkOptional,
  refuse,
} from '../support/checks.js';
import { checkBreaker, type BreakerOptions } from './breaker.js';
import type { Returned } from './inference.js';
import type { RateOptions } from './rate-window.js';
import type { Rate } from './rate.js';
import { checkRetry, type RetryOptions } from './retry.js';

/**
 * Does the work for one item. A returned array, iterator, async iterable, web stream or Observable is
 * flattened, and `undefined` is no result. Any other value, and that of a promise, is one result.
 */
export type Handler<T, R> = (item: T, context: HandlerContext) => Returned<R>;

/** Does the work for one batch, and returns what a `Handler` does. */
export type BatchHandler<T, R> = (items: T[], context: BatchContext) => Returned<R>;

/** The bound of a stage, and where the items go that it cannot finish. */
export interface BufferOptions<T> {
  /**
   * How many items may wait. Running ones do not count. The default is 16, or `concurrency` times a
   * batch's `size` if that is more.
   */
  capacity?: number;
  /**
   * What a shutdown finishes: `'all'` accepted items, the default, or only the `'running'` ones.
   * The queued ones then go back at once, to `onAbandon` or whoever answers for them, and the stop
   * is clean. An operator with no such taker fails with a `TypeError` when it is subscribed.
   */
  drain?: 'all' | 'running';
  /** Names the stage in reports, errors and metrics. An operator's default is its handler's name. */
  name?: string;
  /**
   * What a full buffer does when a source that cannot wait pushes an item. `'error'`, the default,
   * stops the source, drains, and then fails with `QueueFullError`.
   */
  overflow?: 'error' | 'drop-newest' | 'drop-oldest';
  /**
   * A new item replaces the waiting one with the same key, compared as by `Map`. It takes that
   * one's place, even in a full buffer, and the old one is dropped. A running item is never
   * replaced. Give the handler the same `key`, or a slow old version may land after a new one. A
   * replacement of another `priority` joins the end of that line, and a larger one needs room under
   * `maxBytes`. Only a permit or a `feed` can pass a waiting `put` of its key; the last accepted
   * wins.
   */
  latestBy?: (item: T) => unknown;
  /**
   * Items with the same group, compared as by `Map`, take turns with those of other groups, so that
   * one tenant's flood delays another by one turn. That covers the buffer and the senders that wait
   * for room, but not what a source has yet to emit. `priority` orders the items within a group. It
   * is refused with `ordered`.
   */
  group?: (item: T) => unknown;
  /** Gets, at once, each item that an overflow refused or pushed out, or that was replaced. */
  onDrop?: (item: T) => void;
  /**
   * Gets the unfinished items, oldest first, once for each abort, failure or unsubscription that
   * leaves any. A `Shutdown` first gives interrupted promises a moment to settle, and awaits a
   * returned promise or Observable before it closes any resource.
   */
  onAbandon?: (items: Abandoned<T>[]) => unknown;
  /**
   * There is room only while the waiting items are smaller than this, so one may overshoot. An item
   * that is larger than all of it is refused with `ItemTooLargeError`.
   */
  maxBytes?: number;
  /** Measures an item for `maxBytes`. */
  sizeOf?: (item: T) => number;
}

/** How a handler is run. */
export interface PolicyOptions<T> {
  /**
   * Tries a failed item again. It keeps its key while it waits, and its worker unless `requeue`.
   * Results that a failed attempt emitted stay emitted. An error that the stop itself caused, such
   * as a `QueueClosedError` or the abort of `requestedSignal`, is no failure: the item is handed
   * back as `'interrupted'`, and under `key` or `ordered` the queued ones with it.
   */
  retry?: RetryOptions;
  /**
   * Hears of each retry, before its delay. `attempt` is the one that failed. If it throws, that is
   * reported and the retry still happens. It needs `retry`.
   */
  onRetry?: (item: T, error: unknown, attempt: number) => void;
  /** Stops starting attempts after a run of failures, so that an outage does not use them up. */
  breaker?: BreakerOptions;
  /**
   * Fails an attempt that takes longer, and aborts its signal with `HandlerTimeoutError`. A promise
   * keeps its worker and its key until it settles, and a retry waits for that. The time that a
   * returned iterable waits to be read does not count.
   */
  timeoutMs?: number;
  /**
   * Delays attempts so that at most `limit` start in any `perMs`. Retries count, it holds through a
   * drain, and all subscriptions to this operator or consumer share it. A `RateLimit` is shared by
   * whoever is given it. With an array, an attempt waits until all of the limits allow it.
   */
  rate?: Rate<T>;
  /** New values for `rate`, whose `cost` stays. Beside a `RateLimit` or an array, it is one more limit. */
  rate$?: Observable<RateOptions<T>>;
  /**
   * At most so many items of one `group`, or batches that hold any, run at once. One that waits for
   * its next attempt counts. A queue's consumers share the count, and the lowest limit holds for all.
   */
  groupConcurrency?: number;
  /**
   * While `true`, no attempt starts, not even a retry. A stop does not lift it: the deadline hands
   * the items back. Here and in `rate$` and `concurrency$`, a bad value or an error is reported,
   * and the last good value holds.
   */
  paused$?: Observable<boolean>;
  /**
   * When it emits, this consumer takes no more items, finishes those that it has, and completes. An
   * operator has its whole buffer to finish. It has no deadline of its own.
   */
  until?: ObservableInput<unknown>;
  /**
   * Gets the last item up to which all are done, in the later stages too: an offset to commit. It
   * is awaited, one call at a time, tried again if it fails, and called a last time before
   * resources close. Dead letters, dropped items and failures that a source or sender took count as
   * done. It never passes an item that was handed back, so it is never called on a queue that
   * handed one back before this consumer joined. Calls do not overlap even if stages share the
   * function. It follows the order in which items reach its stage, so put it on the first. Where an
   * earlier stage of the same chain may reorder them, the stream fails.
   */
  onCheckpoint?: (item: T) => unknown;
  /**
   * Takes an item that is out of attempts, so that the stream goes on. It is awaited. If it fails,
   * the stream fails with its error, and the item is handed back.
   */
  deadLetter?: (item: T, error: unknown) => unknown;
  /** The next stage's demand, where it cannot be found; `null` ignores the next stage. */
  demand?: Demand | null;
}

/** How items are handled one by one. */
export interface ConsumeOptions<T> extends PolicyOptions<T> {
  /** How many handlers run at once. The default is 1, and 16 in `boundedMergeMap`. */
  concurrency?: number;
  /**
   * New values for `concurrency`. Lowering it interrupts nothing. It is refused with `ordered` and
   * `key` together, since a lower limit could leave no worker for the item that is next in order.
   */
  concurrency$?: Observable<number>;
  /**
   * Emits results in input order. An early result keeps its slot: `concurrency` is the window. It
   * covers one consumer. It is refused with `retry.requeue` or `breaker`, which let later items go
   * first.
   */
  ordered?: boolean;
  /**
   * Items with the same key, compared as by `Map`, run one at a time and in order. Those that wait
   * for their key count against `capacity`, so one busy key can fill the buffer. A queue's
   * consumers share their keys.
   */
  key?: (item: T) => unknown;
}

/** How items are handled in batches. Policies apply to a whole batch; `deadLetter` gets items. */
export interface BatchOptions<T> extends Omit<ConsumeOptions<T>, 'key'> {
  /** The most items in a batch. At most `capacity`. The default is 100. */
  size?: number;
  /**
   * How long an item waits for its batch to fill. It may be `Infinity`. The default is 1,000, but
   * no time at all while something waits on an item: a `submit`, or the next stored item of its
   * key. A batch also starts once the buffer has no more room, or a drain is halfway to its
   * deadline.
   */
  lingerMs?: number;
}

export const BUFFER_OPTIONS = [
  ...['capacity', 'drain', 'name', 'overflow', 'latestBy', 'onDrop', 'onAbandon'],
  ...['maxBytes', 'sizeOf', 'group', 'shutdown'],
];
export const CONSUME_OPTIONS = [
  ...['concurrency', 'ordered', 'key', 'retry', 'timeoutMs', 'rate', 'deadLetter', 'breaker'],
  ...['concurrency$', 'rate$', 'paused$', 'until', 'onRetry', 'onCheckpoint', 'demand'],
  'groupConcurrency',
];
export const BATCH_OPTIONS = [...CONSUME_OPTIONS, 'size', 'lingerMs'];

export function checkBufferOptions<T>(options: BufferOptions<T>): void {
  const { capacity, name, overflow = 'error', onDrop, onAbandon, maxBytes, sizeOf } = options;
  const { latestBy, group } = options;
  if (capacity !== undefined) checkCount('capacity', capacity);
  checkChoice('drain', options.drain ?? 'all', ['all', 'running']);
  checkChoice('overflow', overflow, ['error', 'drop-newest', 'drop-oldest']);
  checkOptional('string', { name });
  checkOptional('function', { onDrop, onAbandon, sizeOf, latestBy, group });
  if (maxBytes !== undefined) checkCount('maxBytes', maxBytes);
  refuse(!maxBytes !== !sizeOf, 'maxBytes and sizeOf go together; got only one.');
}

export function checkConsumeOptions<T>(options: ConsumeOptions<T>): void {
  const { concurrency = 1, ordered, key, retry, timeoutMs, rate, deadLetter, demand } = options;
  const { onRetry, onCheckpoint, breaker, concurrency$, rate$, paused$, until } = options;
  checkCount('concurrency', concurrency);
  checkOptional('boolean', { ordered });
  checkOptional('function', { key, deadLetter, onRetry, onCheckpoint });
  checkOptional('object', { retry, rate, breaker, until });
  checkObservables({ concurrency$, rate$, paused$ });
  checkDemand(demand);
  if (timeoutMs !== undefined) checkDuration('timeoutMs', timeoutMs, 1);
  if (retry) checkRetry(retry);
  if (options.groupConcurrency !== undefined)
    checkCount('groupConcurrency', options.groupConcurrency);
  if (breaker) checkBreaker(breaker);
  refuse(onRetry && !retry, 'onRetry needs retry.');
  refuse(
    ordered && (retry?.requeue || breaker),
    'ordered does not combine with retry.requeue or breaker, which let later items go first.',
  );
  // Under a lowered limit, early results would hold every slot that an older item needs.
  refuse(ordered && key && concurrency$, 'ordered with key does not combine with concurrency$.');
}

/** Checks a consumer's options against those of its buffer. */
export function checkGroups(
  { group }: { group?: unknown },
  { groupConcurrency, ordered }: { groupConcurrency?: number; ordered?: boolean },
): void {
  refuse(
    groupConcurrency && !group,
    'groupConcurrency needs the group option of an operator or a WorkQueue.',
  );
  refuse(ordered && group, 'ordered does not combine with group, which lets later items go first.');
}
