/*
 * What a database supplies to be a lease store: one queue's rows, changed atomically.
 *
 * Invariants that every table keeps:
 * - A row exists from its put to its acknowledgement, and has a place in the order of the puts.
 * - A row is claimable if it is ready, due, and not blocked. Claims take the first of those.
 * - Of a key's rows that are not dead, at most one is not blocked. When that one is deleted or
 *   dead-lettered, the first of the others takes its turn.
 * - Each claim has a lease of its own, and only that lease settles or renews it. A lease that runs
 *   out makes its row ready again, with one more crash unless the table knows better.
 * - Promises reject with `StoreError`.
 */
import type { DeadLetter, DurableStats, StoredDeadLetter } from '../interfaces.js';
import type { Feature, EncodedMessage, PutAnswer } from '../store.js';

/** The most rows that one step claims, settles or administers, so that no step takes long. */
export const STEP_ROWS = 1_000;
/** A round claims no further row once the bodies that it has claimed are this large. */
export const STEP_BYTES = 4 * 2 ** 20;

/** A claimed row. A table adds what it needs to know the row and its lease again. */
export interface ClaimedRow {
  readonly id: string;
  readonly body: unknown;
  /** How often the row has been claimed, this time included. */
  readonly claims: number;
  readonly crashes: number;
  readonly attempts: number;
  readonly key: string | undefined;
}

/** The kinds are those that PostgreSQL's stored functions know. `'bury'` makes a dead letter. */
export type RowChange =
  | { kind: 'acknowledge' | 'release' }
  | { kind: 'postpone'; delayMs: number; attempts: number }
  | { kind: 'bury'; letter: DeadLetter };

/** All that a consumer has to say to the table. It is carried out in this order. */
export interface Round<C> {
  /** At most `STEP_ROWS`, releases aside: at a deadline, a whole window goes back in one round. */
  settlements: readonly { claim: C; change: RowChange }[];
  renewals: readonly C[];
  /** How many rows to claim. */
  limit: number;
}

export interface RoundResult<C> {
  /** The claims among the settlements and renewals whose leases had been lost, but for releases. */
  lost: ReadonlySet<C>;
  claimed: C[];
  /**
   * If it claimed less than the limit: in how long there will be more, as far as it knows. That is 0
   * if it stopped at `STEP_BYTES`.
   */
  nextInMs: number | undefined;
}

/** One dead letter, or the first `STEP_ROWS` of those whose place is past `after`. */
export type Selection = { id: string } | { after: number };

/** What a consumer needs of a table. */
export interface ClaimSource<C extends ClaimedRow> {
  /**
   * Carries out a round. It asks `plan` for it at the last moment, and again if it has to start
   * over. It is never called again before it has answered the same consumer.
   *
   * @param patienceMs - How long a server's answer is worth waiting for.
   */
  exchange(plan: () => Round<C>, patienceMs: number): Promise<RoundResult<C>>;
  /**
   * Resolves in a later turn of the event loop. A table on a server has it: the consumer then gathers a
   * turn's settlements into one round, and lets the server work while the handlers do.
   */
  nextTurn?(): Promise<void>;
  /** Whether an exchange that failed so may succeed later, as after a server's restart. */
  isPassing(error: unknown): boolean;
  /** Whether a round would find work, for a table where asking is cheaper than a round. */
  peek?(): Promise<boolean>;
  /**
   * Until the result is called, calls `wake` when there may be new work, though it may miss some.
   * It may call `revoke` with a claim that it knows to be lost, which stops the work on it.
   */
  watch(wake: () => void, revoke: (claim: C) => void): () => void;
}

/** What the rest of a queue needs of it. `B` is the body of an item. */
export interface ItemTable<B = string> {
  readonly backend: string;
  readonly features: readonly Feature[];
  put(message: EncodedMessage<B>): Promise<PutAnswer<B>>;
  /** Deletes a row that is neither claimed nor dead. Resolves with whether there was one. */
  remove(id: string): Promise<boolean>;
  stats(): Promise<DurableStats>;
  deadLetters(limit: number, offset: number): Promise<StoredDeadLetter[]>;
  /** Each resolves with the places of the dead letters that it found, in order. */
  requeue(selection: Selection): Promise<number[]>;
  discard(selection: Selection): Promise<number[]>;
  close?(): Promise<void>;
}

export interface LeaseTable<C extends ClaimedRow = ClaimedRow> extends ItemTable, ClaimSource<C> {}
