/*
 * Each frame costs amqplib a write to the socket, so one turn's acknowledgements share one.
 *
 * Invariant: a shared acknowledgement covers every earlier message of the channel, so it stops
 * short of the oldest that is still open.
 */
import type { Channel, Message } from 'amqplib';

export class Acks {
  /** Delivered and not settled, oldest first. */
  readonly #open = new Set<Message>();
  #finished: Message[] = [];

  constructor(private readonly channel: Channel) {}

  expect(message: Message): void {
    this.#open.add(message);
  }

  acknowledge(message: Message): void {
    this.#open.delete(message);
    if (this.#finished.push(message) === 1) setImmediate(() => this.flush());
  }

  requeue(message: Message): void {
    this.#send(() => this.channel.nack(message));
    this.#open.delete(message);
  }

  /** Has the broker move it to the dead letters, as it is. */
  reject(message: Message): void {
    this.#send(() => this.channel.reject(message, false));
    this.#open.delete(message);
  }

  flush(): void {
    const finished = this.#finished;
    const [oldest] = this.#open;
    const limit = oldest?.fields.deliveryTag ?? Infinity;
    this.#finished = [];
    this.#send(() => {
      let last: Message | undefined;
      for (const message of finished) {
        const tag = message.fields.deliveryTag;
        if (tag > limit) this.channel.ack(message);
        else if (!last || tag > last.fields.deliveryTag) last = message;
      }
      if (last) this.channel.ack(last, true);
    });
  }

  #send(frames: () => void): void {
    try {
      frames();
    } catch {
      // The channel has closed, and the broker has taken its messages back.
    }
  }
}
