import { check, checkDuration } from '../../support/checks.js';
import type { DurableQueueOptions } from '../port.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import type { Store } from '../store.js';
import { storeError, type SqliteDatabase } from './database.js';
import { Table } from './table.js';
import { SqliteTap } from './tap.js';
import { Writer } from './writer.js';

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
 * @example
 * ```ts
 * const queue = new SqliteQueue<Order>(new DatabaseSync('app.db'), { name: 'orders', shutdown });
 * shutdown.spawn('save', () => queue.consume(save, { concurrency: 4 }));
 * await queue.put(order, { id: order.id });
 * ```
 */
export class SqliteQueue<T> extends StoreQueue<T> {
  /** Creates the tables if need be. Throws `StoreError` if the file cannot be used. */
  constructor(database: SqliteDatabase, options: SqliteQueueOptions<T>) {
    const isDatabase = typeof (database as Partial<SqliteDatabase> | null)?.prepare === 'function';
    check(isDatabase, 'database', 'an open SQLite connection', database);
    checkDurableOptions(options);
    const { name, capacity, leaseMs = 30_000, pollMs = 100, lockTimeoutMs = 5_000 } = options;
    checkDuration('leaseMs', leaseMs, 100);
    checkDuration('pollMs', pollMs, 1);
    checkDuration('lockTimeoutMs', lockTimeoutMs);
    let table;
    try {
      const writer = Writer.of(database, lockTimeoutMs);
      table = new Table(writer, { name, capacity, leaseMs, lockTimeoutMs });
    } catch (error) {
      throw storeError(name, error);
    }
    super(storeOn(table, pollMs), options);
  }
}

function storeOn(table: Table, pollMs: number): Store {
  return {
    backend: 'SQLite',
    features: [],
    put({ id, body }) {
      const stored = table.put(id, body);
      // Before the commit, so that an idle consumer's claim shares it.
      table.announce();
      return stored;
    },
    open: (window, sink) => new SqliteTap(table, pollMs, window, sink),
    async deadLetters(limit, offset) {
      try {
        return table.deadLetters(limit, offset);
      } catch (error) {
        throw storeError(table.options.name, error);
      }
    },
    async requeueDeadLetter(id) {
      const found = await table.write(() => table.requeue(id));
      table.announce();
      return found;
    },
    deleteDeadLetter: (id) => table.write(() => table.discard(id)),
    close: async () => {},
  };
}
