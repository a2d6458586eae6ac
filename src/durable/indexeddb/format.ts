/*
 * The format in the browser's storage, which later releases must go on reading. A change to it
 * needs a new version, a migration, and a fixture of its own. The version is that of the database,
 * which is named `rx-drain:` and the queue's name. A newer one is refused, and left alone.
 *
 * Invariants:
 * - Each queue has a database of its own, so that one queue's transactions never wait for another's.
 * - A row and its item exist from the put to the acknowledgement, both under `seq`. They are apart,
 *   so that a claim does not write a file anew.
 * - The summary changes in the same transaction as the rows that it counts.
 * - `inbox` holds the puts of a hidden page, in order, until a transaction makes rows of them.
 * - Times are milliseconds since the Unix epoch.
 */
import type { DeadLetter } from '../interfaces.js';

export const VERSION = 2;
export const STORES = ['rows', 'items', 'summary', 'inbox'];
/** The keys of the two records in `summary`. The reserve may be missing. */
export const SUMMARY = 0;
export const RESERVE = 1;

export interface IndexedDbRow {
  readonly seq: number;
  readonly id: string;
  /** `blocked` waits for an earlier row of its `key` or `latest`, and may have a `dueAt` as well. */
  readonly state: 'ready' | 'delayed' | 'blocked' | 'claimed' | 'dead';
  readonly claims: number;
  readonly crashes: number;
  readonly attempts: number;
  readonly key?: string;
  /** For the index: the key, and 0 if the row has its turn or 1 if not. A dead row has none. */
  readonly turn?: [string, number];
  /** What `latestBy` gave. */
  readonly latest?: string;
  readonly dueAt?: number;
  /** Set while it is claimed. The number is new for each claim. */
  readonly lease?: { holder: string; number: number };
  readonly death?: { at: number; reason: DeadLetter['reason']; error: string };
}

/** A consumer that has claims. It holds the Web Lock of its name for as long as it does. */
export interface LeaseHolder {
  leaseMs: number;
  /** When it last took part in a round, or when it was asked to. */
  at: number;
  isAsked: boolean;
}

export interface Summary {
  /** Tells this database from one that was made after it had been cleared. */
  readonly identity: string;
  /** The last number that was given to a row or a lease. */
  serial: number;
  waiting: number;
  claimed: number;
  dead: number;
  readonly holders: Record<string, LeaseHolder>;
}

/** Names the queue's database and its channel. */
export function addressOf(queue: string): string {
  return `rx-drain:${queue}`;
}

export function migrate(database: IDBDatabase, from: number): void {
  if (from < 1) create(database);
  if (from < 2) database.createObjectStore('inbox', { autoIncrement: true });
}

function create(database: IDBDatabase): void {
  const rows = database.createObjectStore('rows', { keyPath: 'seq' });
  rows.createIndex('state', ['state', 'seq']);
  for (const field of ['id', 'turn', 'latest', 'dueAt']) rows.createIndex(field, field);
  database.createObjectStore('items');
  const identity = crypto.randomUUID();
  const summary: Summary = { identity, serial: 0, waiting: 0, claimed: 0, dead: 0, holders: {} };
  database.createObjectStore('summary').add(summary, SUMMARY);
}
