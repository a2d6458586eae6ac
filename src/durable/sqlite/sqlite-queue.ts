import type { Observable } from 'rxjs';
import { check, checkCount, checkDuration, checkType } from '../../support/checks.js';
import { checkLabel } from '../encoding.js';
import type {
  DurableConsumeOptions,
  DurableHandler,
  DurablePutOptions,
  DurableQueue,
  DurableQueueOptions,
} from '../port.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import type { Store } from '../store.js';
import { storeError, type SqliteDatabase } from './database.js';
import { Table, type SqliteDeadLetter } from './table.js';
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
export class SqliteQueue<T> implements DurableQueue<T> {
  readonly #table: Table;
  readonly #queue: DurableQueue<T>;

  /** Creates the tables if need be. Throws `StoreError` if the file cannot be used. */
  constructor(database: SqliteDatabase, options: SqliteQueueOptions<T>) {
    const isDatabase = typeof (database as Partial<SqliteDatabase> | null)?.prepare === 'function';
    check(isDatabase, 'database', 'an open SQLite connection', database);
    checkDurableOptions(options);
    const { name, capacity, leaseMs = 30_000, pollMs = 100, lockTimeoutMs = 5_000 } = options;
    checkDuration('leaseMs', leaseMs, 100);
    checkDuration('pollMs', pollMs, 1);
    checkDuration('lockTimeoutMs', lockTimeoutMs);
    try {
      const writer = Writer.of(database, lockTimeoutMs);
      this.#table = new Table(writer, { name, capacity, leaseMs, lockTimeoutMs });
    } catch (error) {
      throw storeError(name, error);
    }
    this.#queue = new StoreQueue(storeOn(this.#table, pollMs), options);
  }

  /** {@inheritDoc DurableQueue.put} */
  put(item: T, options?: DurablePutOptions): Promise<void> {
    return this.#queue.put(item, options);
  }

  /** {@inheritDoc DurableQueue.consume} */
  consume<R = never>(
    handler: DurableHandler<T, R>,
    options?: DurableConsumeOptions<T>,
  ): Observable<R> {
    return this.#queue.consume(handler, options);
  }

  /** {@inheritDoc DurableQueue.close} */
  close(): Promise<void> {
    return this.#queue.close();
  }

  /** Lists dead letters in the order in which they were put, 100 at a time by default. */
  async deadLetters(page: { limit?: number; offset?: number } = {}): Promise<SqliteDeadLetter[]> {
    checkType('options', page, 'object');
    const { limit = 100, offset = 0 } = page;
    checkCount('limit', limit);
    checkCount('offset', offset, 0);
    try {
      return this.#table.deadLetters(limit, offset);
    } catch (error) {
      throw storeError(this.#table.options.name, error);
    }
  }

  /**
   * Gives a dead letter its old place in the queue and a fresh start, even beyond `capacity`.
   *
   * @returns Whether there was such a dead letter.
   */
  async requeueDeadLetter(id: string): Promise<boolean> {
    checkLabel('id', id);
    const found = await this.#table.write(() => this.#table.requeue(id));
    this.#table.announce();
    return found;
  }

  /**
   * Deletes a dead letter for good, which frees its `id`.
   *
   * @returns Whether there was such a dead letter.
   */
  async deleteDeadLetter(id: string): Promise<boolean> {
    checkLabel('id', id);
    return this.#table.write(() => this.#table.discard(id));
  }
}

function storeOn(table: Table, pollMs: number): Store {
  return {
    put(id, body) {
      const stored = table.put(id, body);
      // Before the commit, so that an idle consumer's claim shares it.
      table.announce();
      return stored;
    },
    open: (window, sink) => new SqliteTap(table, pollMs, window, sink),
    close: async () => {},
  };
}
