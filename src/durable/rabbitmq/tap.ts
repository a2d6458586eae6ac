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
import { ERROR, REASON, RETURNS, STACK, idOf, returnsOf } from './copy.js';
import { Credit } from './credit.js';
import { Link, type RabbitConnection } from './link.js';
import { Ferry, sendBack } from './overflow.js';
import { isTooLarge, type Publisher } from './publisher.js';
import type { Topology } from './topology.js';

export class RabbitTap implements Tap {
  /** The consumer's own link, and its ferry's. */
  readonly #links: Link[] = [];
  #link: Link | undefined;
  #credit: Credit | undefined;
  #ferry: Ferry | undefined;
  #isPaused = true;
  #isClosed = false;

  constructor(
    private readonly connection: RabbitConnection,
    private readonly topology: Topology,
    private readonly publisher: Publisher,
    private window: number,
    private readonly sink: Sink,
  ) {
    void this.#openLink((link) => this.#start(link));
  }

  resume(): void {
    this.#isPaused = false;
    void this.#follow();
  }

  resize(window: number): void {
    this.window = window;
    void this.#follow();
  }

  pause(): Promise<void> {
    this.#isPaused = true;
    return this.#follow();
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
      throw await link.ended;
    } catch (failure) {
      if (!this.#isClosed) this.sink.fail(failure);
    }
  }

  #start(link: Link): void {
    const credit: Credit = new Credit(link, (message) =>
      this.sink.deliver(this.#delivery(link, credit, message)),
    );
    this.#link = link;
    this.#credit = credit;
    void this.#follow();
    const { overflow } = link.topology;
    if (!overflow) return;
    void this.#openLink((own) => (this.#ferry = new Ferry(own, this.publisher, overflow)));
  }

  async #follow(): Promise<void> {
    await this.#credit?.set(this.#isPaused ? 0 : this.window);
  }

  #delivery(link: Link, credit: Credit, message: ConsumeMessage): Delivery {
    const { topology } = link;
    const id = idOf(message);
    const returns = returnsOf(message);
    const settle = credit.settle.bind(credit, message);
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
      bury: ({ reason, error, stack }) =>
        copy(topology.dead, { [REASON]: reason, [ERROR]: error, [STACK]: stack }).then(
          (isTaken) =>
            isTaken
              ? settle('acknowledge')
              : giveUp(new Error('The queue of dead letters refused one.')),
          (fault) => (isTooLarge(fault) ? settle('reject') : giveUp(fault)),
        ),
    };
  }
}
