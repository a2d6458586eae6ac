import { check, checkDuration } from '../../support/checks.js';
import { leaseStore, timingOf } from '../lease/store.js';
import type {
  Decoding,
  DurablePutOptions,
  DurableQueue,
  DurableQueueOptions,
  Stored,
} from '../interfaces.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import type { SqliteDatabase } from './database.js';
import { SqliteTable } from './table.js';

/** The options of a `SqliteQueue`. */
export interface SqliteQueueOptions<T> extends DurableQueueOptions<T> {
  /**
   * How long a dead worker's items stay claimed. A live one renews its leases, so this limits how
   * long it may block its event loop, not how long a handler may take. The default is 30,000.
   */
  leaseMs?: number;
  /** How often an idle consumer looks for items from other connections. The default is 100. */
  pollMs?: number;
  /** How long a write waits while another writer holds the file. The default is 5,000. */
  lockTimeoutMs?: number;
}

/**
 * A durable queue in a SQLite file, which several processes on one machine may share. It switches
 * the file to WAL and the connection to full sync, and keeps to tables named `rx_drain_…`.
 *
 * - It needs SQLite 3.43 and a local disk, and on macOS `PRAGMA fullfsync = ON` to survive a power
 *   cut. Each commit blocks the event loop, and so does the constructor while it waits for a
 *   writer.
 * - The puts of one turn of the event loop share a synced commit. Claims and acknowledgements are
 *   not synced, so a power cut may repeat the last few items.
 * - `put` waits for your transaction to end, so do not await it inside one.
 * - At `max_page_count`, a consumer raises that limit by the few pages that it needs.
 * - Leases and delays follow the machine's clock.
 *
 * @example
 * ```ts
 * const queue = new SqliteQueue<Order>(new DatabaseSync('app.db'), { name: 'orders', shutdown });
 * shutdown.spawn('save', () => queue.consume(save, { concurrency: 4 }));
 * await queue.put(order, { id: order.id });
 * ```
 */
export interface SqliteQueue<T, S = T> extends DurableQueue<T, S> {
  /**
   * Stores an item at once, as part of the transaction that is open on the queue's connection: it is
   * committed or rolled back with your own changes. With none open, it commits by itself.
   *
   * It throws what `put` rejects with. It waits for another writer as your own statements do, for
   * the connection's `busy_timeout`.
   */
  putSync(item: T, options?: Omit<DurablePutOptions, 'signal'>): void;
}

/** Creates or migrates the tables if need be. Throws `StoreError` if the file cannot be used. */
export const SqliteQueue: {
  new <T>(database: SqliteDatabase, options: SqliteQueueOptions<T> & Decoding<T>): SqliteQueue<T>;
  new <T>(database: SqliteDatabase, options: SqliteQueueOptions<T>): SqliteQueue<T, Stored<T>>;
} = class SqliteQueue<T, S> extends StoreQueue<T, S> {
  readonly #table: SqliteTable;

  constructor(database: SqliteDatabase, options: SqliteQueueOptions<S>) {
    const isDatabase = typeof (database as Partial<SqliteDatabase> | null)?.prepare === 'function';
    check(isDatabase, 'database', 'an open SQLite connection', database);
    checkDurableOptions('SqliteQueue', options, ['leaseMs', 'pollMs', 'lockTimeoutMs']);
    const { name, capacity, lockTimeoutMs = 5_000 } = options;
    const timing = timingOf(options, 100);
    checkDuration('lockTimeoutMs', lockTimeoutMs);
    const table = new SqliteTable(database, { name, capacity, lockTimeoutMs, ...timing });
    super(leaseStore(table, timing), options);
    this.#table = table;
  }

  putSync(item: T, options: Omit<DurablePutOptions, 'signal'> = {}): void {
    const message = this.admit<string>(item, options);
    const refusal = this.refusalOf(this.#table.putNow(message), item, message, options);
    if (refusal) throw refusal;
  }
};
