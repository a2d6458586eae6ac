/*
 * The broker does not tell its limit on a message's size, and closes the channel that passes it.
 *
 * Invariants:
 * - A message that is larger than any that the broker has answered is a trial: it is alone on this
 *   channel, and on no other. So it fails alone.
 * - Messages are sent in the order of the calls, trials or not, and again in that order after a
 *   lost connection.
 */
import type { Message } from 'amqplib';
import { noop } from 'rxjs';
import { tooLarge } from '../errors.js';
import { Pending } from '../pending.js';
import { copyOptions } from './copy.js';
import type { LazyChannel } from './lazy-channel.js';
import type { QueueChannel, SafeOptions } from './channel.js';

/** No working broker has a limit below this. */
const SMALL_BYTES = 16_384;

/** Who sends a message. Once it has failed, the message is not sent any more. */
export type PendingPublish = Pick<QueueChannel, 'failure'>;

export class Publisher {
  readonly #unanswered = new Pending<Promise<boolean>>();
  #provenBytes = SMALL_BYTES;
  /** Resolves when no trial is ahead. */
  #turn = Promise.resolve();

  constructor(private readonly queueChannel: LazyChannel) {}

  /** @returns Whether the broker took the message. It refuses one when the queue is full. */
  publish(
    queue: string,
    content: Buffer,
    options: SafeOptions,
    sender: PendingPublish,
  ): Promise<boolean> {
    const send = (): Promise<boolean> => this.#send(queue, content, options, sender);
    const bytes = content.length;
    if (bytes <= this.#provenBytes) return this.#turn.then(send);
    return new Promise((resolve, reject) => {
      this.#turn = this.#turn.then(async () => {
        if (bytes <= this.#provenBytes) return resolve(send());
        await this.#unanswered.emptied();
        const trial = send();
        trial.then(resolve, (error) => reject(explain(error)));
        await trial.then(() => (this.#provenBytes = bytes), noop);
      });
    });
  }

  /** Sends a copy of a message that `source` holds, unless the broker has taken that back. */
  copy(
    source: QueueChannel,
    message: Message,
    queue: string,
    id: string,
    added: object,
  ): Promise<boolean> {
    const { content } = message;
    const options = copyOptions(source.channel, message, id, added);
    if (content.length <= SMALL_BYTES) return source.publish(queue, content, options);
    return this.publish(queue, content, options, source);
  }

  #send(
    queue: string,
    content: Buffer,
    options: SafeOptions,
    sender: PendingPublish,
  ): Promise<boolean> {
    const send = (queueChannel: QueueChannel): Promise<boolean> => {
      if (sender.failure) throw sender.failure;
      return queueChannel.publish(queue, content, options).catch((error: unknown) => {
        // The next channel may lead to a broker with another limit.
        this.#provenBytes = SMALL_BYTES;
        if (queueChannel.isAbandoned || queueChannel.failure?.reason !== 'disconnected')
          throw error;
        return start();
      });
    };
    const start = (): Promise<boolean> =>
      sender.failure ? Promise.reject(sender.failure) : this.queueChannel.get().then(send);
    const answer = start();
    const forget = (): boolean => this.#unanswered.delete(answer);
    this.#unanswered.add(answer);
    answer.then(forget, forget);
    return answer;
  }
}

function explain(error: Error): Error {
  const [, limit] = /is larger than (?:configured )?max size (\d+)/.exec(error.message) ?? [];
  return limit ? tooLarge(`${limit} bytes, the broker's max_message_size`) : error;
}
