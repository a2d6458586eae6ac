import type { Observable } from 'rxjs';
import { check } from '../../support/checks.js';
import type {
  DurableConsumeOptions,
  DurableHandler,
  DurablePutOptions,
  DurableQueue,
  DurableQueueOptions,
} from '../port.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import type { RabbitConnection } from './link.js';
import { RabbitStore } from './store.js';

/**
 * A durable queue on RabbitMQ. It declares the quorum queues `name` and `name.dead`, and opens one
 * channel for its puts and one for each consumer.
 *
 * When the connection is lost, unconfirmed puts and all consumers fail with `StoreError`, and the
 * broker takes their items back. On a connection with `recovery`, put or subscribe again to go on.
 *
 * @example
 * ```ts
 * const connection = await connect(url, { recovery: true });
 * const queue = new RabbitQueue<Order>(connection, { name: 'orders', shutdown });
 * shutdown.spawn('save', () => queue.consume(save).pipe(retry({ delay: 1_000 })));
 * ```
 */
export class RabbitQueue<T> implements DurableQueue<T> {
  readonly #queue: DurableQueue<T>;

  constructor(connection: RabbitConnection, options: DurableQueueOptions<T>) {
    const open = (connection as Partial<RabbitConnection> | null)?.createConfirmChannel;
    check(typeof open === 'function', 'connection', "what amqplib's connect gives", connection);
    checkDurableOptions(options);
    const { name, capacity } = options;
    this.#queue = new StoreQueue(new RabbitStore(connection, { name, capacity }), options);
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
}
