import type { Pool } from 'pg';
import { check, checkDuration, checkOptional } from '../../support/checks.js';
import { leaseStore, timingOf } from '../lease/store.js';
import type {
  Decoding,
  DurablePutOptions,
  DurableQueue,
  DurableQueueOptions,
  Stored,
} from '../interfaces.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import { DEFAULT_SCHEMA } from './schema.js';
import { PostgresTable } from './table.js';
import type { PostgresTransaction } from './transaction.js';

/** The options of a `PostgresQueue`. */
export interface PostgresQueueOptions<T> extends DurableQueueOptions<T> {
  /** The schema that holds the queues' tables and functions. The default is `'rx_drain'`. */
  schema?: string;
  /** Whether to create the schema, or upgrade it, if need be. The default is `true`. */
  migrate?: boolean;
  /** How long a dead worker's items stay claimed. A live one renews them. The default is 30,000. */
  leaseMs?: number;
  /** How often an idle consumer looks for items that it was not told of. The default is 1,000. */
  pollMs?: number;
  /**
   * Whether to wake consumers through `LISTEN` and `NOTIFY`. Turn it off behind a transaction
   * pooler. The default is `true`. The listener has a connection of its own, beside the pool.
   */
  notify?: boolean;
  /**
   * How long a put or a query waits for the server, as through a restart. The default is 30,000. A
   * put is also `'unconfirmed'` if its commit waits 5 seconds for a synchronous replica.
   */
  timeoutMs?: number;
}

/** How one item is sent to a `PostgresQueue`. */
export interface PostgresPutOptions extends DurablePutOptions {
  /**
   * A client on which you have begun a transaction, or a function that runs a statement in yours.
   * The item is committed or rolled back with it. Await the put before you end the transaction. Any
   * isolation level will do, and a `QueueFullError` or `DuplicateIdError` leaves the transaction
   * usable. Two open transactions that put one `key` may be handled in either order. A put waits
   * for an open transaction that has put its `id`, bounded only by the server's `lock_timeout`.
   */
  transaction?: PostgresTransaction;
}

function isPool(value: unknown): boolean {
  return typeof (value as Partial<Pool> | null)?.totalCount === 'number';
}

/**
 * A durable queue in PostgreSQL, on your pool of `pg`. Any number of processes may share it.
 *
 * - A put is as durable as any commit: `synchronous_commit = off`, or a failover to an
 *   asynchronous replica, may lose the latest. Leases and delays follow the server's clock.
 * - Keep your own tables out of its schema.
 * - A `capacity` makes each put count the items, so keep it to tens of thousands. Puts in
 *   transactions do not see each other, and may exceed it.
 * - Keyed items are acknowledged one statement at a time, and new keys are found 1,000 at a time.
 * - A transaction that stays open for hours, anywhere in the database, holds up autovacuum and so
 *   slows the claims.
 * - It listens to the pool's `error` event, and closes the pool's idle connections when one has
 *   gone silent or read-only.
 *
 * @example
 * ```ts
 * const queue = new PostgresQueue<Order>(pool, { name: 'orders', shutdown });
 * shutdown.spawn('ship', () => queue.consume(ship, { concurrency: 4 }));
 * await queue.put(order, { transaction: client });
 * ```
 */
export interface PostgresQueue<T, S = T> extends DurableQueue<T, S> {
  /**
   * Resolves once the server has been reached and the schema is in place, or rejects with
   * `StoreError`. Await it to find a wrong address or a missing privilege at start-up.
   */
  ready(): Promise<void>;
  /**
   * As on every durable queue. With a `transaction` it resolves once the item is part of that, and
   * the item is durable when you have committed. A serialization failure or a deadlock is then thrown
   * as your driver threw it, so that you retry the transaction as usual.
   */
  put(item: T, options?: PostgresPutOptions): Promise<void>;
}

/** Begins to set the schema up. Everything else waits for that. */
export const PostgresQueue: {
  new <T>(pool: Pool, options: PostgresQueueOptions<T> & Decoding<T>): PostgresQueue<T>;
  new <T>(pool: Pool, options: PostgresQueueOptions<T>): PostgresQueue<T, Stored<T>>;
} = class PostgresQueue<T, S> extends StoreQueue<T, S> {
  readonly #table: PostgresTable;

  constructor(pool: Pool, options: PostgresQueueOptions<S>) {
    check(isPool(pool), 'pool', 'a Pool of pg', pool);
    checkDurableOptions('PostgresQueue', options, [
      'schema',
      'migrate',
      'leaseMs',
      'pollMs',
      'notify',
      'timeoutMs',
    ]);
    const { name, capacity, schema = DEFAULT_SCHEMA } = options;
    const { migrate = true, notify = true, timeoutMs = 30_000 } = options;
    const timing = timingOf(options, 1_000);
    checkOptional('boolean', { migrate, notify });
    checkDuration('timeoutMs', timeoutMs, 1);
    const settings = { name, capacity, schema, migrate, notify, timeoutMs, ...timing };
    const table = new PostgresTable(pool, settings);
    super(leaseStore(table, timing), options);
    this.#table = table;
  }

  ready(): Promise<void> {
    return this.#table.ready();
  }

  override async put(item: T, options?: PostgresPutOptions): Promise<void> {
    const transaction = options?.transaction;
    if (transaction !== undefined && typeof transaction !== 'function') {
      const isClient = typeof transaction?.query === 'function' && !isPool(transaction);
      const takes = 'the client that ran BEGIN, not a pool, or a function (text, values) => rows';
      check(isClient, 'transaction', takes, transaction);
    }
    return super.put(item, options);
  }
};
