/*
 * One consumer's channel.
 *
 * Invariants:
 * - A message is acknowledged only after any copy of it has been confirmed.
 * - The broker counts every return of a message, and cannot tell a release from a crash. So the
 *   first return is free, and a later release sends a copy that carries the count as it was.
 */
import type { ConsumeMessage } from 'amqplib';
import type { Delivery, Sink, Tap } from '../store.js';
import { ERROR, REASON, RETURNS, idOf, returnsOf } from './copy.js';
import { Link, wait, type RabbitConnection } from './link.js';
import { Ferry, sendBack } from './overflow.js';
import { isTooLarge, type Publisher } from './publisher.js';
import type { Topology } from './topology.js';

/**
 * A delivery that a cancel overtakes is returned unseen, and counts as a crash. So a pause holds its
 * acknowledgements, which would start more deliveries, and gives those under way this long to come.
 */
const QUIET_MS = 20;

export class RabbitTap implements Tap {
  /** The consumer's own link, and its ferry's. */
  readonly #links: Link[] = [];
  #link: Link | undefined;
  #ferry: Ferry | undefined;
  #isPaused = true;
  #isClosed = false;
  #consumerTag: string | undefined;
  /** Requests to start and to cancel, one after the other. */
  #switching = Promise.resolve();

  constructor(
    private readonly connection: RabbitConnection,
    private readonly topology: Topology,
    private readonly publisher: Publisher,
    private readonly window: number,
    private readonly sink: Sink,
  ) {
    void this.#openLink((link) => {
      this.#link = link;
      void this.#switch();
      const { overflow } = link.topology;
      if (overflow)
        void this.#openLink((own) => (this.#ferry = new Ferry(own, publisher, overflow)));
    });
  }

  resume(): void {
    this.#isPaused = false;
    void this.#switch();
  }

  pause(): Promise<void> {
    this.#isPaused = true;
    return this.#switch();
  }

  async close(force: boolean): Promise<void> {
    this.#isClosed = true;
    const settled = Promise.all([this.#link?.linger(), this.#ferry?.stop()]);
    if (!force) await settled;
    await Promise.all(this.#links.map((link) => link.close()));
  }

  async #openLink(use: (link: Link) => void): Promise<void> {
    try {
      const link = await Link.open(this.connection, this.topology);
      if (this.#isClosed) return await link.close();
      this.#links.push(link);
      use(link);
      throw await link.closed;
    } catch (failure) {
      if (!this.#isClosed) this.sink.fail(failure);
    }
  }

  #switch(): Promise<void> {
    const link = this.#link;
    if (!link) return this.#switching;
    const { channel } = link;
    const follow = async (): Promise<void> => {
      if (this.#isPaused && this.#consumerTag) {
        await wait(QUIET_MS);
        await channel.checkQueue(this.topology.name);
        await channel.cancel(this.#consumerTag);
        this.#consumerTag = undefined;
      } else if (!this.#isPaused && !this.#consumerTag) {
        await channel.prefetch(this.window);
        const { consumerTag } = await channel.consume(this.topology.name, (message) => {
          if (message) this.sink.deliver(this.#delivery(link, message));
          else link.abandon(new Error('The broker cancelled the consumer.'));
        });
        this.#consumerTag = consumerTag;
      }
    };
    return (this.#switching = this.#switching.then(follow).catch((error) => link.abandon(error)));
  }

  #delivery(link: Link, message: ConsumeMessage): Delivery {
    const { topology } = link;
    const id = idOf(message);
    const returns = returnsOf(message);
    link.acks.expect(message);
    const settle = (how: 'acknowledge' | 'requeue' | 'reject'): Promise<boolean> => {
      const send = (): Promise<boolean> => (link.acks[how](message), link.confirmed());
      return this.#isPaused ? this.#switching.then(send) : send();
    };
    const copy = (queue: string, headers: object): Promise<boolean> =>
      this.publisher.copy(link, message, queue, id, headers);
    const giveUp = (error: unknown): boolean => (link.abandon(error), false);
    return {
      id,
      body: message.content,
      redelivered: returns > 0,
      crashes: Math.max(0, returns - 1),
      attempts: 0,
      acknowledge: () => settle('acknowledge'),
      release: async () => {
        // Before the cancel, it would be sent straight back here, and be returned a second time.
        await this.pause();
        if (returns === 0) return settle('requeue');
        return sendBack(topology, (queue) => copy(queue, { [RETURNS]: returns })).then(
          (isTaken) => settle(isTaken ? 'acknowledge' : 'requeue'),
          (error) => (isTooLarge(error) ? settle('requeue') : giveUp(error)),
        );
      },
      bury: ({ reason, error }) =>
        copy(topology.dead, { [REASON]: reason, [ERROR]: error }).then(
          (isTaken) =>
            isTaken
              ? settle('acknowledge')
              : giveUp(new Error('The queue of dead letters refused one.')),
          (fault) => (isTooLarge(fault) ? settle('reject') : giveUp(fault)),
        ),
    };
  }
}
