import type { Observable } from 'rxjs';
import type { BatchContext, HandlerContext } from '../engine/context.js';
import type { Returned } from '../policies/inference.js';
import type { BatchOptions, ConsumeOptions } from '../policies/options.js';
import type { RetryOptions } from '../policies/retry.js';
import type { Shutdown } from '../shutdown/shutdown.js';

/**
 * A queue that outlives its process. Delivery is at least once, so handlers must be idempotent.
 * Items are stored as JSON, or in IndexedDB as structured clones. What a backend cannot do, it
 * rejects with a `TypeError`. `T` is what is put, and `S` what a handler gets.
 */
export interface DurableQueue<T, S = T> {
  /**
   * Resolves once the item is durable. It never waits for room. It rejects with `QueueFullError`,
   * `QueueClosedError`, `DuplicateIdError` or `ItemTooLargeError`, and then nothing was stored.
   * After a `StoreError` or an aborted signal the item may have been stored, so send it again under
   * the same `id`. An item has up to 64 MiB of JSON, nested up to 1,000 deep. A value that JSON
   * would lose, such as a `Map` or `NaN`, is refused with a `TypeError`.
   */
  put(item: T, options?: DurablePutOptions): Promise<void>;
  /**
   * Deletes a waiting or delayed item, which frees its `id`. It is too late for one that a consumer
   * has claimed. RabbitMQ refuses it.
   *
   * @returns Whether it deleted an item.
   */
  remove(id: string): Promise<boolean>;
  /**
   * Once subscribed, claims items, handles them and emits the results. An item is acknowledged
   * when all later stages are done with it too. A failure in any of them is retried, and it
   * becomes a dead letter when it is out of attempts.
   *
   * At `close()` or a shutdown's request it claims nothing more, drains what it holds, and completes
   * when the store has confirmed that. If it is aborted or unsubscribed, unfinished items go back
   * to the queue. It waits for a store that is away, locked or full, and fails with `StoreError`
   * only if no wait would help.
   *
   * A stop puts back at once, and is still clean, what it cannot finish: items that were claimed
   * ahead for later stages, that a pause, a breaker or the rate holds, or whose retry is due too
   * late. They spend no attempt. If the store does not confirm, it fails with
   * `UnconfirmedAckError`.
   *
   * After five failed items in a row it claims one at a time, until one succeeds. An item that
   * failed in a later stage, and is filtered out on its retry, fails again, or `distinct` would
   * have it deleted unwritten. So skip what is already written in the handler, not in a `filter`.
   */
  consume<R = never>(
    handler: DurableHandler<S, R>,
    options?: DurableConsumeOptions<S>,
  ): Observable<R>;
  /**
   * Like `consume`, for up to `size` items at once. After a failure each is tried alone. With
   * `ordered` or `onCheckpoint`, the batch is first retried as a whole.
   */
  consumeBatches<R = never>(
    handler: DurableBatchHandler<S, R>,
    options?: DurableBatchOptions<S>,
  ): Observable<R>;
  /**
   * Resolves once the store holds nothing but dead letters, so that a job can end. It waits for delayed
   * items and retries too. It also resolves when the queue closes, or a stop is requested.
   */
  join(): Promise<void>;
  /** Counts the items in the store, whichever process put or holds them. */
  stats(): Promise<DurableStats>;
  /** Lists dead letters, oldest first and 100 at a time by default. */
  deadLetters(page?: { limit?: number; offset?: number }): Promise<StoredDeadLetter[]>;
  /**
   * Puts a dead letter back in the queue with a fresh start, even beyond `capacity`. It goes before
   * the later items of its `key`, except one that is claimed.
   *
   * @returns Whether there was such a dead letter.
   */
  requeueDeadLetter(id: string): Promise<boolean>;
  /**
   * Puts every dead letter back in the queue with a fresh start.
   *
   * @returns How many there were.
   */
  requeueDeadLetters(): Promise<number>;
  /**
   * Deletes a dead letter for good, which frees its `id`.
   *
   * @returns Whether there was such a dead letter.
   */
  deleteDeadLetter(id: string): Promise<boolean>;
  /**
   * Deletes every dead letter for good.
   *
   * @returns How many there were.
   */
  deleteDeadLetters(): Promise<number>;
  /**
   * Drains the consumers, whose handlers may still `put`, and then refuses new items. Resolves when
   * every `put` has settled; your connection, which it leaves open, may then be closed. It has no
   * deadline of its own. Stored items stay stored.
   */
  close(): Promise<void>;
}

/** What comes back of a `T` that was stored as JSON: a `Date` is text. Most types stay as they are. */
export type Stored<T> = [T] extends [AfterJson<T>] ? T : AfterJson<T>;

/** A `T` in which each value with a `toJSON` is what that returns. */
export type AfterJson<T> = T extends { toJSON(): infer J }
  ? J
  : T extends string | number | boolean | null | undefined | ((...args: never[]) => unknown)
    ? T
    : T extends readonly (infer E)[]
      ? number extends T['length']
        ? T extends unknown[]
          ? AfterJson<E>[]
          : readonly AfterJson<E>[]
        : { [K in keyof T]: AfterJson<T[K]> }
      : T extends object
        ? { [K in keyof T]: AfterJson<T[K]> }
        : T;

/** The options of a queue that restores its items itself. */
export type Decoding<T> = Required<Pick<DurableQueueOptions<T>, 'decode'>>;

/** How many items a store holds. Each item is in one count. */
export interface DurableStats {
  /** Waiting for a consumer, or for an earlier item of their key. */
  ready: number;
  /** Not due yet: put with a delay, or waiting for a retry. */
  delayed: number;
  /** Held by a consumer. RabbitMQ does not tell. */
  claimed: number | undefined;
  /** Dead letters. */
  dead: number;
}

/** The options that every durable queue takes. */
export interface DurableQueueOptions<T> {
  /**
   * Names the queue in the store, and its consumers in reports, errors and metrics. Up to 200
   * bytes.
   */
  name: string;
  /**
   * How many items the store may hold, dead letters aside. By default there is no bound. A stage
   * that drains into a full queue hands its items back.
   */
  capacity?: number;
  /**
   * Stops the consumers at its request, and aborts them at its deadline. `put` works until the
   * `resources` phase, so that requests and draining handlers can still send. The default is the
   * one that spawns a consumer.
   */
  shutdown?: Shutdown;
  /** How many puts may wait for the store. More are refused at once. The default is 10,000. */
  maxWaiting?: number;
  /**
   * An item becomes a dead letter once this many workers died holding it. At least 3; default 5.
   * After two crashes it is handled alone, so that it takes no good items with it.
   */
  maxCrashes?: number;
  /** Checks or converts an item's parsed JSON. If it throws, the item becomes a dead letter. */
  decode?: (json: unknown) => T;
  /**
   * Hears of each dead letter that this queue's consumers have stored, whatever its reason. A crash
   * at that moment skips the call, so base an alert on `stats().dead`.
   */
  onDeadLetter?: (letter: DeadLetter) => void;
}

/** How one item is sent. */
export interface DurablePutOptions {
  /** The same on each delivery. Up to 255 bytes, with no control characters. The default is a UUID. */
  id?: string;
  /**
   * What to do if a different item or dead letter has this `id`: reject with `DuplicateIdError`,
   * which is the default, or keep that one and resolve. RabbitMQ refuses it.
   */
  ifExists?: 'reject' | 'ignore';
  /**
   * Items of one key are handled one at a time and in the order of their puts, across processes,
   * retries and crashes. It is text, like `id`. BullMQ and RabbitMQ refuse it. An item that is
   * delayed or waits for a retry holds up its key; a dead letter does not.
   */
  key?: string;
  /** Keeps the item from consumers for this long, up to 100 years. RabbitMQ refuses it. */
  delayMs?: number;
  /** Keeps the item from consumers until then. Give this or `delayMs`. RabbitMQ refuses it. */
  runAt?: Date;
  /** Stops the wait for the store, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

/**
 * `WorkQueue`'s options for `consume`, and how far ahead to claim. Here `key`, `ordered` and
 * `onCheckpoint` see only what this consumer has claimed, so they are refused with `retry.requeue`.
 * Without them, a paused consumer leaves its waiting items to others.
 */
export interface DurableConsumeOptions<T> extends Omit<ConsumeOptions<T>, 'groupConcurrency'> {
  /**
   * How many claimed items may wait for a handler: the consumer holds at most this many plus
   * `concurrency`, and claims ahead for later stages up to twice what they have held at once. The
   * default is `concurrency`. It never holds more than 65,535 items or, except on RabbitMQ and
   * IndexedDB, more JSON than a tenth of Node's heap limit.
   */
  capacity?: number;
  /** With `'running'`, a stop puts the waiting items back at once. The default is `'all'`. */
  drain?: 'all' | 'running';
  /**
   * The default is 12 attempts over about half an hour, with the waits spent in the store. Where
   * they cannot be, as on RabbitMQ or with `key`, `ordered` or `onCheckpoint`, a wait is at most 30
   * s. A `retry` of your own needs `requeue` for its waits and its count to be stored.
   */
  retry?: RetryOptions;
}

/** What a durable queue's handler is told beside its item. */
export interface DurableContext extends HandlerContext {
  /** The `id` that the item was put with: the key for an idempotent handler. */
  readonly id: string;
  /** Whether a worker has claimed the item before, and so may have done some or all of the work. */
  readonly redelivered: boolean;
}

/** Does the work for one item. Any `Handler` is one. */
export type DurableHandler<T, R> = (item: T, context: DurableContext) => Returned<R>;

/** `WorkQueue`'s options for `consumeBatches`, and how far ahead to claim. */
export interface DurableBatchOptions<T>
  extends
    Omit<BatchOptions<T>, 'groupConcurrency'>,
    Pick<DurableConsumeOptions<T>, 'drain' | 'retry'> {
  /** How many claimed items may wait beside those that run. The default is `size × concurrency`. */
  capacity?: number;
}

/** What a durable queue's handler is told beside its batch. */
export interface DurableBatchContext extends BatchContext {
  /** The `id` of each item, in the batch's order. */
  readonly ids: string[];
  /** Whether a worker has claimed any of the items before. */
  readonly redelivered: boolean;
}

/** Does the work for one batch. */
export type DurableBatchHandler<T, R> = (items: T[], context: DurableBatchContext) => Returned<R>;

/** An item that was set aside, so that it blocks nothing. */
export interface DeadLetter {
  id: string;
  /** The `key` that it was put with. */
  key?: string;
  /** How many attempts have failed. */
  attempts: number;
  /** The item as it was stored: JSON, unless it could not be decoded. */
  body: string;
  /** It was out of attempts, reached `maxCrashes`, or could not be decoded. */
  reason: 'failed' | 'crashed' | 'undecodable';
  /** The error's name, message, code and causes, on one line of up to 1,000 characters. */
  error: string;
  /** That line and the error's frames. Like an error's own `stack`, it is not enumerable. */
  readonly stack?: string;
}

/** A dead letter as a queue lists it. */
export interface StoredDeadLetter extends DeadLetter {
  /** When it was set aside. */
  deadAt: Date;
}
