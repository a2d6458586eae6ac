import type { DeadLetter, DurableStats, StoredDeadLetter } from './port.js';

/** What only some stores can do. `delay` covers `delayMs`, `runAt` and `retry.requeue`. */
export type Feature = 'delay' | 'key' | 'transaction';

/**
 * All that a backend supplies. It moves bodies, and decides nothing about an item's fate. What is not
 * among its `features`, and each method that it leaves out, is refused before it reaches the store.
 * Its promises reject with `StoreError`.
 */
export interface Store {
  /** Names the backend in refusals, as in "RabbitMQ cannot…". */
  readonly backend: string;
  readonly features: readonly Feature[];
  /** How it holds items. By default, as JSON text. */
  readonly codec?: Codec;
  /** Resolves once the item is durable, or with `false` if it was refused for lack of room. */
  put(parcel: Parcel<unknown>): Promise<boolean>;
  /** Opens a paused tap that never has more than `window` deliveries unsettled. */
  open(window: number, sink: Sink): Tap;
  stats(): Promise<DurableStats>;
  deadLetters?(limit: number, offset: number): Promise<StoredDeadLetter[]>;
  /** Clears its attempts and crashes too. Resolves with whether there was such a dead letter. */
  requeueDeadLetter?(id: string): Promise<boolean>;
  deleteDeadLetter?(id: string): Promise<boolean>;
  /** Resolves with how many there were. It ends even while consumers go on burying them again. */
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
export interface Parcel<B = string> {
  readonly id: string;
  readonly body: B;
  readonly key: string | undefined;
  /** More than 0, and counted from when the store takes the item. */
  readonly delayMs: number | undefined;
  /** In milliseconds since the Unix epoch. It may have passed. */
  readonly runAt: number | undefined;
  /** The user's open transaction, which only the backend can check. */
  readonly transaction: unknown;
}

/** Where a tap sends what it claims. It is never called from inside a method of the tap. */
export interface Sink {
  deliver(delivery: Delivery): void;
  /** The items are no longer this consumer's, so work on them must stop. They are still to be settled. */
  revoke(deliveries: Delivery[]): void;
  /** The tap cannot go on. */
  fail(error: unknown): void;
}

/** One consumer's flow of claims. Its promises never reject, but a silent store may not answer. */
export interface Tap {
  resume(): void;
  /** Changes the window. A smaller one takes back nothing. */
  resize(window: number): void;
  /** Claims nothing more. Resolves once the claims in flight have been delivered. */
  pause(): Promise<void>;
  /** Ends a paused tap. With `force` it starts no wait, and takes effect after a plain `close`. */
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
  /** Whether it was put with a key, so that later items may wait for it. */
  readonly hasKey?: boolean;
  /** How many of its earlier claims were lost, not settled. */
  readonly crashes: number;
  /** How many attempts have failed, as the last `postpone` stored it. */
  readonly attempts: number;
  /** @param result - The handler's last result, if it had one, for a store that keeps results. */
  acknowledge(result?: unknown): Promise<boolean>;
  /**
   * Puts it back, due in `delayMs`, which may be 0, and stores `attempts`. It adds nothing to
   * `crashes`, and the tap goes on claiming. Every store with the `delay` feature has it.
   */
  postpone?(delayMs: number, attempts: number): Promise<boolean>;
  /** Puts it back, without adding to `crashes`. It is only done to a tap that is being paused. */
  release(): Promise<boolean>;
  bury(letter: DeadLetter): Promise<boolean>;
}
