import type { Observable, ObservableInput } from 'rxjs';
import type { ConsumeOptions, HandlerContext } from '../engine/options.js';
import type { Shutdown } from '../shutdown/shutdown.js';

/**
 * A queue that outlives its process. Delivery is at least once, so handlers must be idempotent.
 * Items are stored as JSON.
 */
export interface DurableQueue<T> {
  /**
   * Resolves once the item is durable. It never waits for room: it rejects with `QueueFullError` or
   * `QueueClosedError`, and then nothing was stored. After a `StoreError` or an aborted signal the
   * item may have been stored, so send it again under the same `id`.
   */
  put(item: T, options?: DurablePutOptions): Promise<void>;
  /**
   * Once subscribed, claims items, handles them and emits the results. An item is acknowledged
   * after its handler succeeds, and becomes a dead letter when it is out of attempts.
   *
   * At `close()` or a shutdown's request it claims nothing more, drains what it holds, and completes
   * when the store has confirmed that. If it is aborted or unsubscribed, unfinished items go back
   * to the queue. If the store fails, it fails with `StoreError`.
   */
  consume<R = never>(
    handler: DurableHandler<T, R>,
    options?: DurableConsumeOptions<T>,
  ): Observable<R>;
  /**
   * Drains the consumers, whose handlers may still `put`, and then refuses new items. Resolves when
   * every `put` has settled; your connection, which it leaves open, may then be closed. It has no
   * deadline of its own. Stored items stay stored.
   */
  close(): Promise<void>;
}

/** The options that every durable queue takes. */
export interface DurableQueueOptions<T> {
  /** Names the queue in the store, and its consumers in reports, errors and metrics. */
  name: string;
  /** How many items the store may hold, dead letters aside. By default there is no bound. */
  capacity?: number;
  /**
   * Stops the consumers at its request, and aborts them at its deadline. `put` works until the
   * `resources` phase, so that requests and draining handlers can still send.
   */
  shutdown?: Shutdown;
  /** How many puts may wait for the store. More are refused at once. The default is 10,000. */
  maxWaiting?: number;
  /** An item becomes a dead letter once this many workers died holding it. At least 3; default 5. */
  maxCrashes?: number;
  /** Checks or converts an item's parsed JSON. If it throws, the item becomes a dead letter. */
  decode?: (json: unknown) => T;
  /** Hears of each dead letter that this queue's consumers have stored, whatever its reason. */
  onDeadLetter?: (letter: DeadLetter) => void;
}

/** How one item is sent. */
export interface DurablePutOptions {
  /** The same on each delivery. Up to 255 bytes, with no control characters. The default is a UUID. */
  id?: string;
  /** Stops the wait for the store, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** `WorkQueue`'s options for `consume`, and how far ahead to claim. */
export interface DurableConsumeOptions<T> extends ConsumeOptions<T> {
  /**
   * How many claimed items may wait for a handler: the consumer holds at most this many plus
   * `concurrency`. The default is `concurrency`.
   */
  capacity?: number;
}

/** What a durable queue's handler is told beside its item. */
export interface DurableContext extends HandlerContext {
  /** The `id` that the item was put with: the key for an idempotent handler. */
  readonly id: string;
  /** Whether a worker has claimed the item before, and so may have done some or all of the work. */
  readonly redelivered: boolean;
}

/** Does the work for one item. Any `Handler` is one. */
export type DurableHandler<T, R> = (item: T, context: DurableContext) => ObservableInput<R> | void;

/** An item that was set aside, so that it blocks nothing. */
export interface DeadLetter {
  id: string;
  /** The item as it was stored: JSON, unless it could not be decoded. */
  body: string;
  /** It was out of attempts, reached `maxCrashes`, or could not be decoded. */
  reason: 'failed' | 'crashed' | 'undecodable';
  /** The error's name and message, cut to 1,000 characters. */
  error: string;
}
