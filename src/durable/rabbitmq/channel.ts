/*
 * Invariants:
 * - A publication resolves only when the broker has confirmed it and has not returned it.
 * - AMQP confirms no acknowledgement, but a channel is read in order. So one counts as confirmed
 *   when a later request has been answered.
 * - A `Link` is one channel for good. Delivery tags mean nothing on another, so after a reconnect
 *   a stale acknowledgement has nowhere to go.
 * - The channel's end fails all that still waits. No sooner, or its last frames could land behind
 *   a retry. And not through amqplib, whose 0.10 forgets some callbacks on a lost connection.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConfirmChannel, ConsumeMessage, Options } from 'amqplib';
import { noop } from 'rxjs';
import { after, now } from '../../support/clock.js';
import { StoreError } from '../errors.js';
import { Acks } from './acks.js';
import { channelError, storeError } from './errors.js';
import { declarationOf, isOtherVersion, queuesOf, type Topology } from './topology.js';

/** What amqplib's `connect` gives, with or without `recovery`. */
export interface RabbitConnection {
  createConfirmChannel(): Promise<ConfirmChannel>;
}

/** Callers spell these out: amqplib reads a literal several times as fast as a merged object. */
export type SafeOptions = Options.Publish & { persistent: true; mandatory: true };

/** The acknowledgements of this long share one request for confirmation. */
const CONFIRM_MS = 10;
/**
 * While a quorum queue is busy, the broker holds acknowledgements in the channel, and drops them
 * if that closes. No request tells when it has passed them on.
 */
const LINGER_MS = 100;
/** The broker may never answer a close that crosses its own, and amqplib would wait for ever. */
const CLOSE_MS = 5_000;
/** The broker waits 250 ms for a queue's counts, and then answers that it is empty and unused. */
const STALLED_MS = 240;

/**
 * Each connection's latest declaration. They take turns: while one channel creates a queue, the
 * broker tells another that it is there, and then refuses that one's messages.
 */
const declarations = new WeakMap<RabbitConnection, Promise<QueueChannel>>();

/** A confirm channel, opened once all of the queues have been declared. */
export class QueueChannel {
  /** Why it can no longer be used. */
  failure: StoreError | undefined;
  /** Whether we have ended it, and not the broker or the network. */
  isAbandoned = false;
  /** Resolves with `failure`, when the channel has closed, or its close has had no answer. */
  readonly ended: Promise<StoreError>;
  readonly acks: Acks;
  /** The callbacks of all that waits for the broker. */
  readonly #waiting = new Set<(failure: StoreError) => void>();
  #confirmation: Promise<boolean> | undefined;
  #confirmedAt = -Infinity;

  private constructor(
    readonly channel: ConfirmChannel,
    readonly topology: Topology,
  ) {
    this.acks = new Acks(channel);
    channel.on('error', (error) => this.#fail(error));
    // A return comes before its confirmation, which would otherwise pass for success.
    channel.on('return', () => void this.abandon(new Error('The queue has been deleted.')));
    channel.on('close', () => this.#end());
    this.ended = new Promise((resolve) => this.#waiting.add(resolve));
  }

  static open(
    connection: RabbitConnection,
    topology: Topology,
    signal?: AbortSignal,
  ): Promise<QueueChannel> {
    const declare = (): Promise<QueueChannel> => (
      signal?.throwIfAborted(),
      QueueChannel.#declare(connection, topology)
    );
    const declared = Promise.resolve(declarations.get(connection)).then(declare, declare);
    declarations.set(connection, declared);
    return declared.catch((error) => Promise.reject(storeError(topology, error)));
  }

  /** A refused declaration closes its channel, so each second try needs another. */
  static async #declare(connection: RabbitConnection, topology: Topology): Promise<QueueChannel> {
    const create = async (): Promise<QueueChannel> => {
      try {
        return new QueueChannel(await connection.createConfirmChannel(), topology);
      } catch (error) {
        throw channelError(topology, error);
      }
    };
    let queueChannel = await create();
    for (const queue of queuesOf(topology)) {
      try {
        await queueChannel.channel.assertQueue(queue, declarationOf(topology, queue, 2));
      } catch (error) {
        if (!isOtherVersion(error)) throw error;
        queueChannel = await create();
        await queueChannel.channel.assertQueue(queue, declarationOf(topology, queue, 1));
      }
    }
    return queueChannel;
  }

  /** @returns Whether the broker took the message. It refuses one when the queue is full. */
  publish(queue: string, content: Buffer, options: SafeOptions): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const confirm = (error: Error | null): void => {
        this.#waiting.delete(reject);
        if (this.failure) reject(this.failure);
        else if (!error || error.message === 'message nacked') resolve(!error);
        else reject(this.#fail(error));
      };
      try {
        this.channel.sendToQueue(queue, content, options, confirm);
        this.#waiting.add(reject);
      } catch (error) {
        reject(this.failure ?? storeError(this.topology, error));
      }
    });
  }

  /** Runs a request, which fails with `StoreError`. */
  ask<T>(request: (channel: ConfirmChannel) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.failure) return reject(this.failure);
      this.#waiting.add(reject);
      void new Promise<T>((answer) => answer(request(this.channel)))
        .then(resolve, (error) => (void this.abandon(error), reject(this.failure)))
        .finally(() => this.#waiting.delete(reject));
    });
  }

  /** Starts a consumer that holds at most `prefetch` messages. The channel ends if it is cancelled. */
  async consume(
    queue: string,
    prefetch: number,
    receive: (message: ConsumeMessage) => void,
    options?: Options.Consume,
  ): Promise<void> {
    const deliver = (message: ConsumeMessage | null): void => {
      if (message) receive(message);
      else void this.abandon(new Error('The broker cancelled the consumer.'));
    };
    await this.ask((channel) => channel.prefetch(prefetch));
    await this.ask((channel) => channel.consume(queue, deliver, options));
  }

  /** How many of a queue's messages no consumer holds. It asks again while the queue is stalled. */
  async count(queue: string, tries = Infinity): Promise<number> {
    for (; tries > 0; tries--) {
      const askedAt = now();
      const { messageCount, consumerCount } = await this.ask((it) => it.checkQueue(queue));
      if (messageCount + consumerCount > 0 || now() - askedAt < STALLED_MS) return messageCount;
    }
    throw new StoreError(this.topology.name, 'other', `The queue "${queue}" does not answer.`);
  }

  /** Whether the broker has read all that was settled so far. */
  confirmed(): Promise<boolean> {
    return (this.#confirmation ??= this.#confirm());
  }

  /** Gives the broker time to pass on the last acknowledgements, before a `close`. */
  async linger(): Promise<void> {
    if (now() - this.#confirmedAt < LINGER_MS) await sleep(LINGER_MS);
  }

  abandon(cause: unknown): Promise<void> {
    this.isAbandoned ||= !this.failure;
    this.#fail(cause);
    return this.close();
  }

  /** The broker's answer also tells that it has read all that was sent before. */
  async close(): Promise<void> {
    this.acks.flush();
    this.channel.close().catch(noop);
    const limit = after(CLOSE_MS, () => this.#end());
    await this.ended;
    limit.unsubscribe();
  }

  async #confirm(): Promise<boolean> {
    await sleep(CONFIRM_MS);
    this.#confirmation = undefined;
    this.acks.flush();
    try {
      // The queue's leader answers this, so the answer is slow when the queue is.
      await this.count(this.topology.name);
      this.#confirmedAt = now();
      return true;
    } catch {
      return false;
    }
  }

  #fail(cause?: unknown): StoreError {
    return (this.failure ??= storeError(this.topology, cause));
  }

  #end(): void {
    const failure = this.#fail();
    for (const tell of this.#waiting) tell(failure);
    this.#waiting.clear();
  }
}
