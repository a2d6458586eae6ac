/*
 * A full queue refuses the copy of a message that is put back, so that copy goes to the overflow.
 * Each consumer runs a `Ferry`, which takes it from there as soon as the queue has room.
 *
 * Invariant: a message leaves the overflow only after its copy has been confirmed.
 */
import type { Message } from 'amqplib';
import type { Unsubscribable } from 'rxjs';
import { after } from '../../support/clock.js';
import { ItemTooLargeError } from '../../support/errors.js';
import { RETURNS, carriedReturns, idOf } from './copy.js';
import type { Link } from './link.js';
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

export class Ferry {
  #moving: Promise<unknown> = Promise.resolve();
  #retry: Unsubscribable | undefined;
  #isStopped = false;

  /** It has the link to itself, so that it takes no place in the consumer's window. */
  constructor(
    private readonly link: Link,
    private readonly publisher: Publisher,
    overflow: string,
  ) {
    const fail = (error: unknown): void => void link.abandon(error);
    const receive = (message: Message): void => {
      link.acks.expect(message);
      if (!this.#isStopped) this.#moving = this.#move(message).catch(fail);
    };
    link.consume(overflow, 1, receive).catch(fail);
  }

  /** Resolves when the link may be closed, which returns the message that it still holds. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#retry?.unsubscribe();
    await this.#moving;
    await this.link.linger();
  }

  async #move(message: Message): Promise<void> {
    const { link } = this;
    const returns = { [RETURNS]: carriedReturns(message) };
    const isTaken = await this.publisher
      .copy(link, message, link.topology.name, idOf(message), returns)
      .catch((error) => (error instanceof ItemTooLargeError ? undefined : Promise.reject(error)));
    if (isTaken === undefined) link.acks.settle(message, 'reject');
    else if (isTaken) link.acks.settle(message, 'acknowledge');
    else if (!this.#isStopped)
      this.#retry = after(RETRY_MS, () => link.acks.settle(message, 'requeue'));
    if (isTaken !== false) await link.confirmed();
  }
}
