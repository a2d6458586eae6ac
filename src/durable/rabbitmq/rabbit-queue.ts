import { check } from '../../support/checks.js';
import type { Decoding, DurableQueue, DurableQueueOptions, Stored } from '../interfaces.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import type { RabbitConnection } from './channel.js';
import { RabbitStore } from './store.js';
import { topologyOf } from './topology.js';

/**
 * A durable queue on RabbitMQ. It declares the quorum queues `name` and `name.dead`, and with a
 * `capacity` also `name.overflow`. It has no delays or keys, and can only requeue all of its dead
 * letters at once.
 *
 * On a connection with `recovery`, consumers go on through a lost connection or a restart of the
 * broker, and puts wait for up to 10 seconds. On any other, both fail with `StoreError`.
 *
 * - A put that was not confirmed is sent again, and may be stored twice. An item that goes back may
 *   move to the end, and its attempts are counted only within one claim.
 * - The first return of a message is taken for a stop, so an item may kill one worker more than
 *   `maxCrashes`. If a stop runs out of `cleanupMs`, the items that were going back may be doubled.
 * - Waiting items go back after a fifth of the broker's `consumer_timeout`, which is taken to be 30
 *   minutes until the first timeout tells otherwise. A later timeout counts as a crash.
 * - `capacity` counts unclaimed items, and puts in flight may exceed it. Items that go back to a
 *   full queue wait in `name.overflow`, and count as `ready`.
 * - A put beyond `max_message_size` fails alone, with `ItemTooLargeError`. If that limit is lowered
 *   below a stored message, a stop counts as its crash, and it cannot be requeued.
 * - A broker that is short of memory or disk stops reading a connection that publishes, so give
 *   busy producers a connection of their own.
 *
 * @example
 * ```ts
 * const connection = await connect(url, { recovery: true });
 * const queue = new RabbitQueue<Order>(connection, { name: 'orders', shutdown });
 * shutdown.spawn('save', () => queue.consume(save));
 * ```
 */
export type RabbitQueue<T, S = T> = DurableQueue<T, S>;

/** Makes a `RabbitQueue`, which opens its own channels on the connection. */
export const RabbitQueue: {
  new <T>(
    connection: RabbitConnection,
    options: DurableQueueOptions<T> & Decoding<T>,
  ): RabbitQueue<T>;
  new <T>(connection: RabbitConnection, options: DurableQueueOptions<T>): RabbitQueue<T, Stored<T>>;
} = class RabbitQueue<T, S> extends StoreQueue<T, S> {
  constructor(connection: RabbitConnection, options: DurableQueueOptions<S>) {
    const open = (connection as Partial<RabbitConnection> | null)?.createConfirmChannel;
    check(typeof open === 'function', 'connection', "what amqplib's connect gives", connection);
    checkDurableOptions('RabbitQueue', options);
    const { name, capacity } = options;
    super(new RabbitStore(connection, topologyOf(name, capacity)), options);
  }
};
