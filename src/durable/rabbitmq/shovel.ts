/*
 * A full queue refuses the copy of a message that is put back, so that copy goes to the overflow.
 * Each consumer runs a `Shovel`, which takes it from there as soon as the queue has room.
 *
 * Invariant: a message leaves the overflow only after its copy has been confirmed.
 */
import type { Message } from 'amqplib';
import type { Unsubscribable } from 'rxjs';
import { after } from '../../support/clock.js';
import { ItemTooLargeError } from '../../support/errors.js';
import { RETURNS, carriedReturns, idOf } from './copy.js';
import type { QueueChannel } from './channel.js';
import type { Publisher } from './publisher.js';
import type { Topology } from './topology.js';

const RETRY_MS = 50;

/** Copies a message to the queue, or to its overflow if it is full. @returns Whether one took it. */
export async function sendBack(
  { name, overflow }: Topology,
  copyTo: (queue: string) => Promise<boolean>,
): Promise<boolean> {
  return (await copyTo(name)) || (overflow !== undefined && copyTo(overflow));
}

export class Shovel {
  #moving: Promise<unknown> = Promise.resolve();
  #retry: Unsubscribable | undefined;
  #isStopped = false;

  /** It has the channel to itself, so that it takes no place in the consumer's window. */
  constructor(
    private readonly queueChannel: QueueChannel,
    private readonly publisher: Publisher,
    overflow: string,
  ) {
    const fail = (error: unknown): void => void queueChannel.abandon(error);
    const receive = (message: Message): void => {
      queueChannel.acks.expect(message);
      if (!this.#isStopped) this.#moving = this.#move(message).catch(fail);
    };
    queueChannel.consume(overflow, 1, receive).catch(fail);
  }

  /** Resolves when the channel may be closed, which returns the message that it still holds. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#retry?.unsubscribe();
    await this.#moving;
    await this.queueChannel.linger();
  }

  async #move(message: Message): Promise<void> {
    const { queueChannel } = this;
    const returns = { [RETURNS]: carriedReturns(message) };
    const isTaken = await this.publisher
      .copy(queueChannel, message, queueChannel.topology.name, idOf(message), returns)
      .catch((error) => (error instanceof ItemTooLargeError ? undefined : Promise.reject(error)));
    if (isTaken === undefined) queueChannel.acks.settle(message, 'reject');
    else if (isTaken) queueChannel.acks.settle(message, 'acknowledge');
    else if (!this.#isStopped)
      this.#retry = after(RETRY_MS, () => queueChannel.acks.settle(message, 'requeue'));
    if (isTaken !== false) await queueChannel.confirmed();
  }
}
