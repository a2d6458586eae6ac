import type { ConnectionOptions } from 'bullmq';
import { check, checkDuration, checkOptional, refuse } from '../../support/checks.js';
import type { Decoding, DurableQueue, DurableQueueOptions, Stored } from '../interfaces.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import { checkBullVersion } from './internals.js';
import { BullStore } from './store.js';

/** The options of a `BullQueue`. */
export interface BullQueueOptions<T> extends DurableQueueOptions<T> {
  /**
   * BullMQ's `lockDuration` and `stalledInterval`. The default is 30,000. A dead worker's items
   * come back within two leases.
   */
  leaseMs?: number;
  /** BullMQ's key prefix. The default is `'bull'`. Redis Cluster needs one in braces: `'{bull}'`. */
  prefix?: string;
  /** The `name` of the jobs that `put` adds, for plain workers. The default is the queue's name. */
  jobName?: string;
}

/**
 * A durable queue on BullMQ. An item is a job's `data`, so plain BullMQ producers and workers can
 * share the queue. Dead letters are its failed jobs.
 *
 * - A job's own `attempts` and `backoff` replace the default retry, unless `consume` has `retry`,
 *   `key`, `ordered` or `onCheckpoint`. A custom backoff strategy gets the default waits.
 * - For a plain producer's job, the handler's last result is the return value, or `null` if JSON
 *   cannot hold it. A handler does not see the job's name.
 * - Global rate and concurrency limits are obeyed, and noticed within a quarter of `leaseMs`.
 * - `onDeadLetter` does not hear of jobs that BullMQ itself fails, as under `failParentOnFailure`.
 * - A stop puts items back at the front, in order. A crash or a second consumer breaks that order.
 * - Several producers together may exceed `capacity`. `stats()` counts a waiting parent as `ready`,
 *   and a due job as `delayed` until a consumer next asks.
 * - A request waits 10 seconds for an absent Redis. At `maxmemory`, an idle consumer cannot claim.
 * - Each consumer opens one more connection. ioredis's `keyPrefix` is refused: use `prefix`.
 * - BullMQ 6 does not repeat the repeatable jobs of BullMQ 5; a consumer warns of one.
 *
 * @example
 * ```ts
 * const connection = new Redis(url, { maxRetriesPerRequest: null });
 * const queue = new BullQueue<Order>(connection, { name: 'orders', shutdown });
 * shutdown.spawn('save', () => queue.consume(save, { concurrency: 4 }));
 * ```
 */
export type BullQueue<T, S = T> = DurableQueue<T, S>;

/** Makes a `BullQueue` on an ioredis client, or on a connection of its own. */
export const BullQueue: {
  new <T>(connection: ConnectionOptions, options: BullQueueOptions<T> & Decoding<T>): BullQueue<T>;
  new <T>(connection: ConnectionOptions, options: BullQueueOptions<T>): BullQueue<T, Stored<T>>;
} = class BullQueue<T, S> extends StoreQueue<T, S> {
  constructor(connection: ConnectionOptions, options: BullQueueOptions<S>) {
    checkBullVersion();
    // BullMQ would take a URL for options that set nothing, and connect to its default address.
    const isConnection = Object(connection) === connection && !(connection instanceof URL);
    check(isConnection, 'connection', 'an ioredis client or its options, as { url }', connection);
    refuse(hasKeyPrefix(connection), "BullMQ cannot use the connection's keyPrefix. Use prefix.");
    checkDurableOptions('BullQueue', options, ['leaseMs', 'prefix', 'jobName']);
    const { name, capacity, leaseMs = 30_000, prefix = 'bull', jobName = name } = options;
    refuse(name.includes(':'), 'name must have no colon, which BullMQ uses in its keys.');
    checkDuration('leaseMs', leaseMs, 100);
    checkOptional('string', { prefix, jobName });
    const store = new BullStore(connection, { name, capacity, leaseMs, prefix, jobName });
    super(store, options);
  }
};

/** The driver would add it to the keys that BullMQ names, but not to those that its scripts build. */
function hasKeyPrefix(connection: object): boolean {
  const { options = connection } = connection as { options?: object };
  const { keyPrefix, url } = options as { keyPrefix?: string; url?: string };
  return !!keyPrefix || /[?&]keyPrefix=[^&]/.test(url ?? '');
}
