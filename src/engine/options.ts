import type { ObservableInput } from 'rxjs';
import {
  checkChoice,
  checkCount,
  checkDuration,
  checkOptional,
  checkType,
  refuse,
} from '../support/checks.js';
import { checkDemand, type Demand } from './demand.js';
import type { Abandoned } from './hand-back.js';
import { checkRate, type RateOptions } from '../policies/rate.js';
import { checkRetry, type RetryOptions } from '../policies/retry.js';

/** What a handler is told beside its item. */
export interface HandlerContext {
  /** Aborts at a forced stop, a timeout or unsubscription; never merely because a drain began. */
  readonly signal: AbortSignal;
  /** 1 for the first try. */
  readonly attempt: number;
  /** The item's place in the order of acceptance, from 0. For a batch, that of its first item. */
  readonly index: number;
}

/** Does the work for one item. Whatever it returns is flattened, as by `concatMap`. */
export type Handler<T, R> = (item: T, context: HandlerContext) => ObservableInput<R> | void;

/** The bound of a stage, and where the items go that it cannot finish. */
export interface BufferOptions<T> {
  /** How many items may wait. Running ones do not count. */
  capacity: number;
  /** Names the stage in reports, errors and metrics. */
  name?: string;
  /**
   * What a full buffer does when a source that cannot wait pushes an item. `'error'`, the default,
   * stops the source, drains, and then fails with `QueueFullError`.
   */
  overflow?: 'error' | 'drop-newest' | 'drop-oldest';
  /** Gets, at once, each item that an overflow refused or pushed out. */
  onDrop?: (item: T) => void;
  /** Gets the unfinished items, oldest first. A `Shutdown` awaits a returned promise or Observable. */
  onAbandon?: (items: Abandoned<T>[]) => unknown;
  /** There is room only while the waiting items are smaller than this, so one may overshoot. */
  maxBytes?: number;
  /** Measures an item for `maxBytes`. */
  sizeOf?: (item: T) => number;
}

/** How a handler is run. */
export interface PolicyOptions<T> {
  /** Tries a failed item again. It keeps its slot, and its key, while it waits. */
  retry?: RetryOptions;
  /** Fails an attempt that takes longer. A timed-out promise keeps its slot until it settles. */
  timeoutMs?: number;
  /** Delays attempts so that at most `limit` start in any `perMs`. */
  rate?: RateOptions;
  /** Takes an item that is out of attempts, so that the stream goes on. It is awaited. */
  deadLetter?: (item: T, error: unknown) => unknown;
  /** The next stage's demand, for a late subscription; `null` ignores the next stage. */
  demand?: Demand | null;
}

/** How items are handled one by one. */
export interface ConsumeOptions<T> extends PolicyOptions<T> {
  /** How many handlers run at once. The default is 1. */
  concurrency?: number;
  /** Emits results in input order. An early result keeps its slot: `concurrency` is the window. */
  ordered?: boolean;
  /** Items with the same key, compared as by `Map`, run one at a time and in order. */
  key?: (item: T) => unknown;
}

/** How items are handled in batches. Policies apply to a whole batch; `deadLetter` gets items. */
export interface BatchOptions<T> extends Omit<ConsumeOptions<T>, 'key'> {
  /** The most items in a batch. At most `capacity`. */
  size: number;
  /** How long an item waits for its batch to fill. Without it: until it is full, or the drain. */
  lingerMs?: number;
}

export function checkBufferOptions<T>(options: BufferOptions<T>): void {
  checkType('options', options, 'object');
  const { capacity, name, overflow = 'error', onDrop, onAbandon, maxBytes, sizeOf } = options;
  checkCount('capacity', capacity);
  checkChoice('overflow', overflow, ['error', 'drop-newest', 'drop-oldest']);
  checkOptional('string', { name });
  checkOptional('function', { onDrop, onAbandon, sizeOf });
  if (maxBytes !== undefined) checkCount('maxBytes', maxBytes);
  refuse(!maxBytes !== !sizeOf, 'maxBytes and sizeOf go together; got only one.');
}

export function checkConsumeOptions<T>(options: ConsumeOptions<T>): void {
  checkType('options', options, 'object');
  const { concurrency = 1, ordered, key, retry, timeoutMs, rate, deadLetter, demand } = options;
  checkCount('concurrency', concurrency);
  checkOptional('boolean', { ordered });
  checkOptional('function', { key, deadLetter });
  checkOptional('object', { retry, rate });
  checkDemand(demand);
  if (timeoutMs !== undefined) checkDuration('timeoutMs', timeoutMs, 1);
  if (retry) checkRetry(retry);
  if (rate) checkRate(rate);
}
