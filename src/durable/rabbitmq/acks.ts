/*
 * Each frame costs amqplib a write to the socket, and the queue a write to its log, so one
 * turn's settlements share frames.
 *
 * Invariant: a shared frame covers every earlier message of the channel, so it stops
 * short of the oldest that is still open.
 */
import type { Channel, Message } from 'amqplib';

export type AckKind = 'acknowledge' | 'requeue' | 'reject';

/** RabbitMQ 3 shuffles the messages of a frame that returns more. */
const MAX_RETURNS = 32;

export class Acks {
  /** Delivered and not settled, oldest first. */
  readonly #open = new Set<Message>();
  #settled: { message: Message; how: AckKind }[] = [];

  constructor(private readonly channel: Channel) {}

  expect(message: Message): void {
    this.#open.add(message);
  }

  /** With `'reject'` the broker moves it to the dead letters, as it is. */
  settle(message: Message, how: AckKind): void {
    this.#open.delete(message);
    if (this.#settled.push({ message, how }) === 1) setImmediate(() => this.flush());
  }

  flush(): void {
    const settled = this.#settled.sort((a, b) => tagOf(a.message) - tagOf(b.message));
    const [oldest] = this.#open;
    const limit = oldest ? tagOf(oldest) : Infinity;
    this.#settled = [];
    try {
      settled.forEach(({ message, how }, index) => {
        const next = settled[index + 1];
        const isFull = how === 'requeue' && (index + 1) % MAX_RETURNS === 0;
        if (next?.how === how && tagOf(next.message) < limit && !isFull) return;
        const isShared = tagOf(message) < limit;
        if (how === 'acknowledge') this.channel.ack(message, isShared);
        else this.channel.nack(message, isShared, how === 'requeue');
      });
    } catch {
      // The channel has closed, and the broker has taken its messages back.
    }
  }
}

function tagOf({ fields }: Message): number {
  return fields.deliveryTag;
}
