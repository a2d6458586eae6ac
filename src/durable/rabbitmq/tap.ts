/*
 * One consumer's channel.
 *
 * Invariants:
 * - A message is acknowledged only after any copy of it has been confirmed.
 * - AMQP confirms no acknowledgement, but a channel is read in order. So one counts as confirmed
 *   when a later request has been answered.
 * - The broker counts every return of a message, and cannot tell a release from a crash. So the
 *   first return is free, and a later release sends a copy that carries the count as it was.
 */
import type { ConsumeMessage } from 'amqplib';
import { after, now } from '../../support/clock.js';
import { newId } from '../encoding.js';
import type { Delivery, Sink, Tap } from '../store.js';
import {
  Link,
  deadQueueOf,
  type RabbitConnection,
  type SafeOptions,
  type Topology,
} from './link.js';

const RETURNS = 'x-rx-drain-returns';
const BROKER_RETURNS = 'x-delivery-count';
/** The acknowledgements of this long share one request for confirmation. */
const CONFIRM_MS = 10;
/**
 * While a quorum queue is busy, the broker holds acknowledgements in the channel, and drops them
 * if that closes. No request tells when it has passed them on.
 */
const LINGER_MS = 100;
/**
 * A delivery that a cancel overtakes is returned unseen, and counts as a crash. So a pause holds its
 * acknowledgements, which would start more deliveries, and gives those under way this long to come.
 */
const QUIET_MS = 20;

function wait(delayMs: number): Promise<void> {
  return new Promise((resolve) => after(delayMs, resolve));
}

export class RabbitTap implements Tap {
  #link: Link | undefined;
  #isPaused = true;
  #isClosed = false;
  #consumerTag: string | undefined;
  /** Requests to start and to cancel, one after the other. */
  #switching = Promise.resolve();
  #confirmation: Promise<boolean> | undefined;
  #confirmedAt = 0;

  constructor(
    connection: RabbitConnection,
    private readonly topology: Topology,
    private readonly window: number,
    private readonly sink: Sink,
  ) {
    void Link.open(connection, topology).then(
      (link) => this.#opened(link),
      (error) => sink.fail(error),
    );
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
    if (!force && now() - this.#confirmedAt < LINGER_MS) await wait(LINGER_MS);
    await this.#link?.close();
  }

  async #opened(link: Link): Promise<void> {
    if (this.#isClosed) return link.close();
    this.#link = link;
    void this.#switch();
    const failure = await link.closed;
    if (!this.#isClosed) this.sink.fail(failure);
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
    const { name } = this.topology;
    const { content, properties } = message;
    const id = (properties.messageId as string | undefined) || newId();
    const returns =
      count(properties.headers?.[RETURNS]) +
      (message.fields.redelivered ? count(properties.headers?.[BROKER_RETURNS]) || 1 : 0);
    link.acks.expect(message);
    const ack = (): Promise<boolean> => (link.acks.acknowledge(message), this.#confirmed(link));
    const acknowledge = (): Promise<boolean> =>
      this.#isPaused ? this.#switching.then(ack) : ack();
    const requeue = (): Promise<boolean> => (link.acks.requeue(message), this.#confirmed(link));
    const move = (queue: string, headers: object, refused: typeof requeue): Promise<boolean> =>
      link.publish(queue, content, copyOf(message, id, headers)).then(
        (isTaken) => (isTaken ? acknowledge() : refused()),
        (error) => (link.abandon(error), false),
      );
    return {
      id,
      body: content,
      redelivered: returns > 0,
      crashes: Math.max(0, returns - 1),
      attempts: 0,
      acknowledge,
      release: async () => {
        // Before the cancel, it would be sent straight back here, and be returned a second time.
        await this.pause();
        return returns === 0 ? requeue() : move(name, { [RETURNS]: returns }, requeue);
      },
      bury: ({ reason, error }) =>
        move(
          deadQueueOf(name),
          { 'x-rx-drain-reason': reason, 'x-rx-drain-error': error },
          async () => {
            link.abandon(new Error('The queue of dead letters refused one.'));
            return false;
          },
        ),
    };
  }

  /** Whether the broker has read all that was settled so far. */
  #confirmed(link: Link): Promise<boolean> {
    return (this.#confirmation ??= this.#confirm(link));
  }

  async #confirm(link: Link): Promise<boolean> {
    await wait(CONFIRM_MS);
    this.#confirmation = undefined;
    link.acks.flush();
    try {
      // The queue's leader answers this, so the answer is slow when the queue is.
      await link.channel.checkQueue(this.topology.name);
      this.#confirmedAt = now();
      return true;
    } catch {
      return false;
    }
  }
}

function count(header: unknown): number {
  return Number.isSafeInteger(header) ? Math.max(0, header as number) : 0;
}

/** Leaves out the old counts, and what would make the copy expire, be refused or go elsewhere too. */
function copyOf({ properties }: ConsumeMessage, id: string, added: object): SafeOptions {
  const headers = { ...properties.headers };
  for (const name of [RETURNS, BROKER_RETURNS, 'CC']) delete headers[name];
  return {
    ...properties,
    persistent: true,
    mandatory: true,
    messageId: id,
    expiration: undefined,
    userId: undefined,
    headers: { ...headers, ...added },
  };
}
