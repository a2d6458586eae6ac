/*
 * The broker does not tell its limit on a message's size, and closes the channel that passes it.
 *
 * Invariants:
 * - A message that is larger than any that the broker has answered is a trial: it is alone on this
 *   channel, and on no other. So it fails alone.
 * - Messages are sent in the order of the calls, trials or not.
 */
import type { Message } from 'amqplib';
import { noop } from 'rxjs';
import { Pending } from '../pending.js';
import { copyOptions } from './copy.js';
import type { LazyLink, Link, SafeOptions } from './link.js';

/** No working broker has a limit below this. */
const SMALL_BYTES = 16_384;

/** Whether a publication failed for its size, and so stored nothing and harmed no other. */
export function isTooLarge(error: unknown): boolean {
  return error instanceof RangeError;
}

export class Publisher {
  readonly #unanswered = new Pending<Promise<boolean>>();
  #provenBytes = SMALL_BYTES;
  /** Resolves when no trial is ahead. */
  #turn = Promise.resolve();

  constructor(private readonly link: LazyLink) {}

  /**
   * @param source - The link that holds the original, if this is a copy.
   * @returns Whether the broker took the message. It refuses one when the queue is full.
   */
  publish(queue: string, content: Buffer, options: SafeOptions, source?: Link): Promise<boolean> {
    const send = (): Promise<boolean> => this.#send(queue, content, options, source);
    const bytes = content.length;
    if (bytes <= this.#provenBytes) return this.#turn.then(send);
    return new Promise((resolve, reject) => {
      this.#turn = this.#turn.then(async () => {
        if (bytes <= this.#provenBytes) return resolve(send());
        await this.#unanswered.emptied();
        const trial = send();
        trial.then(resolve, (error) => reject(explain(error, queue, bytes)));
        await trial.then(() => (this.#provenBytes = bytes), noop);
      });
    });
  }

  /** Sends a copy of a message that `source` holds, unless the broker has taken that back. */
  copy(source: Link, message: Message, queue: string, id: string, added: object): Promise<boolean> {
    const { content } = message;
    const options = copyOptions(source.channel, message, id, added);
    if (content.length <= SMALL_BYTES) return source.publish(queue, content, options);
    return source.failure
      ? Promise.reject(source.failure)
      : this.publish(queue, content, options, source);
  }

  #send(queue: string, content: Buffer, options: SafeOptions, source?: Link): Promise<boolean> {
    const answer = this.link.get().then((link) => {
      if (source?.failure) throw source.failure;
      return link.publish(queue, content, options);
    });
    this.#unanswered.add(answer);
    answer.then(
      () => this.#unanswered.delete(answer),
      () => {
        // The next channel may lead to a broker with another limit.
        this.#provenBytes = SMALL_BYTES;
        this.#unanswered.delete(answer);
      },
    );
    return answer;
  }
}

function explain(error: Error, queue: string, bytes: number): Error {
  const [, limit] = /is larger than (?:configured )?max size (\d+)/.exec(error.message) ?? [];
  if (!limit) return error;
  const message =
    `An item of ${bytes} bytes is too large for "${queue}": the broker takes at most ${limit}. ` +
    "Store its bulk elsewhere, or raise the broker's max_message_size.";
  return new RangeError(message, { cause: error.cause });
}
