import type { RetryOptions } from '../policies/retry.js';
import type { Warning } from '../support/warning.js';
import type { StoreError } from './errors.js';
import type { DeadLetter, DurableStats, StoredDeadLetter } from './interfaces.js';

/** What only some stores can do. `delay` covers `delayMs`, `runAt` and `retry.requeue`. */
export type Feature = 'delay' | 'ids' | 'key' | 'transaction';

/**
 * `true` once the item is durable, and `false` if it was refused for lack of room. If an item or a
 * dead letter has its id, nothing is stored, and `existing` is that one's body. A store that sees
 * that the two bodies are the same may answer `true` instead.
 */
export type PutAnswer<B = string> = boolean | { existing: B };

/**
 * All that a backend supplies. It moves bodies, and decides nothing about an item's fate. What is not
 * among its `features`, and each method that it leaves out, is refused before it reaches the store.
 * Its promises reject with `StoreError`.
 */
export interface Store {
  /** Names the backend in refusals, as in "RabbitMQ cannot…". */
  readonly backend: string;
  readonly features: readonly Feature[];
  /** Whether a released item may lose its place, which rules out the `key` of `consume`. */
  readonly reordersReleased?: boolean;
  /** How it holds items. By default, as JSON text. */
  readonly codec?: Codec;
  put(message: EncodedMessage<unknown>): Promise<PutAnswer<unknown>>;
  /** Deletes an item that no consumer holds. Resolves with whether there was one. */
  remove?(id: string): Promise<boolean>;
  /** Opens a paused store consumer that never has more than `window` deliveries unsettled. */
  open(window: number, listener: DeliveryListener): StoreConsumer;
  stats(): Promise<DurableStats>;
  deadLetters?(limit: number, offset: number): Promise<StoredDeadLetter[]>;
  /** Clears its attempts and crashes too. Resolves with whether there was such a dead letter. */
  requeueDeadLetter?(id: string): Promise<boolean>;
  deleteDeadLetter?(id: string): Promise<boolean>;
  /** Resolves with how many there were. It ends even while consumers go on dead-lettering them again. */
  requeueDeadLetters?(): Promise<number>;
  deleteDeadLetters?(): Promise<number>;
  /** Lets go of what the store opened on the user's connection. It never rejects. */
  close(): Promise<void>;
}

/** Turns items into a store's bodies, and back. */
export interface Codec<B = unknown> {
  /** Throws if the store cannot hold the item. Later changes to the item do not reach the body. */
  encode(item: unknown): B;
  decode(body: B): unknown;
  /** The body as a dead letter shows it. It never throws. */
  print(body: B): string;
}

/** An item on its way to the store, checked and encoded. It has at most one of the two times. */
export interface EncodedMessage<B = string> {
  readonly id: string;
  /** If so, no stored item has it. */
  readonly isIdGenerated: boolean;
  readonly body: B;
  readonly key: string | undefined;
  /** More than 0, and counted from when the store takes the item. */
  readonly delayMs: number | undefined;
  /** In milliseconds since the Unix epoch. It may have passed. */
  readonly runAt: number | undefined;
  /** The user's open transaction, which only the backend can check. */
  readonly transaction: unknown;
}

/** Where a store consumer sends what it claims. It is never called from inside a method of the store consumer. */
export interface DeliveryListener {
  deliver(delivery: Delivery): void;
  /** The items are no longer this consumer's, so work on them must stop. They are still to be settled. */
  revoke(deliveries: Delivery[]): void;
  /** The claims are about to run out. Those that have not started are released. */
  recall(deliveries: Delivery[]): void;
  /** The store is away, locked or full, and the store consumer is waiting for it. It may say so at each try. */
  unavailable(error: StoreError): void;
  /** The store has answered, after `unavailable` or while the store consumer was stale. */
  available(): void;
  advise(warning: Warning): void;
  /** The store consumer cannot go on, and no wait would mend that. */
  fail(error: unknown): void;
}

/** One consumer's flow of claims. Its promises never reject, but a silent store may not answer. */
export interface StoreConsumer {
  /** Whether its leases may have run out, as after a stall. Meanwhile no waiting item starts. */
  readonly isStale?: boolean;
  /**
   * Whether the store has limits that take a claim for a start, so that nothing is claimed ahead. The
   * store consumer calls `available` when this changes.
   */
  readonly isLimited?: boolean;
  resume(): void;
  /** Changes the window. A smaller one takes back nothing. */
  resize(window: number): void;
  /** Claims nothing more. Resolves once the claims in flight have been delivered. */
  pause(isStop?: boolean): Promise<void>;
  /** Ends a paused store consumer. With `force` it starts no wait, and takes effect after a plain `close`. */
  close(force: boolean): Promise<void>;
}

/**
 * A claimed item, to be settled once. Each way resolves with whether the store confirmed it, and
 * touches nothing if the claim has been lost meanwhile.
 */
export interface Delivery {
  readonly id: string;
  readonly body: unknown;
  readonly redelivered: boolean;
  /** The key that it was put with, for which later items may wait. */
  readonly key?: string;
  /** How many of its earlier claims were lost, not settled. */
  readonly crashes: number;
  /** How many attempts have failed, as the last `postpone` stored it. */
  readonly attempts: number;
  /** What its producer asked for, in place of the default retry that waits in the store. */
  readonly retry?: Pick<RetryOptions, 'attempts' | 'delay'> | undefined;
  /** Set by a release that stores a copy: unless it is confirmed, the item may be stored twice. */
  mayBeDoubled?: boolean;
  /** @param result - The handler's last result, if it had one, for a store that keeps results. */
  acknowledge(result?: unknown): Promise<boolean>;
  /**
   * Puts it back, due in `delayMs`, which may be 0, and stores `attempts`. It adds nothing to
   * `crashes`, and the store consumer goes on claiming. Every store with the `delay` feature has it.
   */
  postpone?(delayMs: number, attempts: number): Promise<boolean>;
  /** Puts it back, without adding to `crashes`: after a pause of the store consumer, a revoke or a recall. */
  release(): Promise<boolean>;
  /** Stores the letter's `attempts` too. */
  deadLetter(letter: DeadLetter): Promise<boolean>;
}
