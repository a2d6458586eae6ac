/*
 * How many messages the broker may send to one consumer. An AMQP consumer's prefetch cannot be changed, and
 * does not cover what an earlier consumer of the channel still holds. So the window is shared among
 * several consumers: room adds one, and a lack of it cancels them all.
 *
 * Invariant: a consumer is added only if every prefetch, and all that cancelled consumers still
 * hold, fit in the window.
 */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConsumeMessage } from 'amqplib';
import type { AckKind } from './acks.js';
import type { QueueChannel } from './channel.js';

/**
 * A delivery that a cancel overtakes is returned unseen, and counts as a crash. So acknowledgements,
 * which would start more deliveries, wait for the cancel, and those under way get this long to come.
 */
const QUIET_MS = 20;

export class Credit {
  readonly #tags = new Set<string>();
  #window = 0;
  #prefetch = 0;
  /** The unsettled messages of the present consumers, and of cancelled ones. */
  #held = 0;
  #carried = 0;
  /** Requests to start and to cancel, one after the other. */
  #switching = Promise.resolve();

  constructor(
    private readonly queueChannel: QueueChannel,
    private readonly receive: (message: ConsumeMessage) => void,
  ) {}

  /** A window of 0 pauses. Resolves once the broker knows. */
  set(window: number): Promise<void> {
    this.#window = window;
    const follow = (): Promise<void> => this.#follow();
    return (this.#switching = this.#switching
      .then(follow)
      .catch((e) => void this.queueChannel.abandon(e)));
  }

  /** Resolves once the broker knows the window as it is at the end of this step. */
  followed(): Promise<void> {
    return this.set(this.#window);
  }

  /** Resolves with whether that was confirmed. */
  settle(message: ConsumeMessage, how: AckKind): Promise<boolean> {
    if (this.#isTooMuch && !this.queueChannel.failure) {
      return this.#switching.then(() => this.settle(message, how));
    }
    this.queueChannel.acks.settle(message, how);
    if (this.#tags.has(message.fields.consumerTag)) this.#held--;
    else {
      this.#carried--;
      if (this.#room > 0) void this.followed();
    }
    return this.queueChannel.confirmed();
  }

  get #isTooMuch(): boolean {
    return this.#prefetch > 0 && this.#room < 0;
  }

  get #room(): number {
    return this.#window - this.#prefetch - this.#carried;
  }

  async #follow(): Promise<void> {
    if (this.#isTooMuch) await this.#cancel();
    // Room is gathered first, or each settled message would add a consumer.
    if (this.#room > 0 && this.#room * 4 >= this.#carried) await this.#consume(this.#room);
  }

  async #cancel(): Promise<void> {
    const { queueChannel } = this;
    // Consumers that hold all of their prefetch are sent nothing.
    if (this.#held < this.#prefetch) {
      await sleep(QUIET_MS);
      await queueChannel.count(queueChannel.topology.name);
    }
    for (const tag of this.#tags) await queueChannel.ask((channel) => channel.cancel(tag));
    this.#tags.clear();
    this.#carried += this.#held;
    this.#held = this.#prefetch = 0;
  }

  async #consume(prefetch: number): Promise<void> {
    const { queueChannel } = this;
    // The tag is ours, since a message may be settled before the broker's answer is read.
    const consumerTag = randomUUID();
    this.#tags.add(consumerTag);
    this.#prefetch += prefetch;
    queueChannel.acks.flush();
    const receive = (message: ConsumeMessage): void => {
      this.#held++;
      queueChannel.acks.expect(message);
      this.receive(message);
    };
    await queueChannel.consume(queueChannel.topology.name, prefetch, receive, { consumerTag });
  }
}
