/*
 * The messages that a consumer holds on one channel.
 *
 * Invariants:
 * - A message is acknowledged only after any copy of it has been confirmed.
 * - The broker counts every return of a message, and cannot tell a release from a crash. So the
 *   first return is free, a later release sends a copy that carries the count as it was, and a
 *   return that this process has lived through is taken off the count when the message comes again.
 * - Few copies are under way at a time, since each is a double if the channel ends just then.
 */
import type { ConsumeMessage } from 'amqplib';
import { now } from '../../support/clock.js';
import { MAX_WINDOW } from '../consume-options.js';
import { ItemTooLargeError } from '../../support/errors.js';
import type { StoreError } from '../errors.js';
import type { DeadLetter } from '../interfaces.js';
import type { Delivery } from '../store.js';
import { ATTEMPTS, ERROR, REASON, RETURNS, STACK, idOf, returnsOf } from './copy.js';
import { Credit } from './credit.js';
import { consumerTimeoutOf } from './errors.js';
import type { QueueChannel } from './channel.js';
import { sendBack } from './shovel.js';
import type { Publisher } from './publisher.js';
import type { Watchdog } from './watchdog.js';

const MAX_COPYING_BYTES = 2 ** 22;
/** What a small copy counts as, so that their number is bounded too. */
const MIN_COPY_BYTES = 2 ** 13;
/** A claim waits for at most this share of the broker's timeout. The rest is its handler's. */
const WAITING_SHARE = 0.2;

/** What a queue's consumers have learnt from their lost channels. */
export class ChannelLosses {
  /** The broker's `consumer_timeout`: its default, until it has told another. */
  timeoutMs = 1_800_000;
  /** By id, how many of a message's returns were no crash. */
  readonly excused = new Map<string, number>();
}

interface ClaimedMessage {
  readonly at: number;
  readonly excused: number;
  isSettled: boolean;
}

export class Claims {
  readonly credit: Credit;
  /** Those whose settlement the broker has not confirmed, oldest first. */
  readonly #claims = new Map<Delivery, ClaimedMessage>();
  #recalledAt = -Infinity;
  #copyingBytes = 0;
  #copyTurn = Promise.resolve();
  #onCopied: (() => void) | undefined;

  constructor(
    readonly queueChannel: QueueChannel,
    private readonly publisher: Publisher,
    private readonly losses: ChannelLosses,
    private readonly watchdog: Watchdog,
    deliver: (delivery: Delivery) => void,
  ) {
    this.credit = new Credit(queueChannel, (message) => deliver(this.#claim(message)));
  }

  /** Once one has been held for long, all of them, so that they come again in their order. */
  due(): Delivery[] {
    const [oldest] = this.#claims.values();
    const sinceMs = now() - Math.max(oldest?.at ?? Infinity, this.#recalledAt);
    if (sinceMs < this.losses.timeoutMs * WAITING_SHARE) return [];
    this.#recalledAt = now();
    return this.#unsettled();
  }

  /** The broker has taken all back. @returns Those that are still to be settled. */
  lose(failure: StoreError): Delivery[] {
    const { losses } = this;
    const timeoutMs = consumerTimeoutOf(failure);
    for (const [{ id }, { at, excused }] of this.#claims) {
      // An item that always outlasts the timeout must become a dead letter in the end.
      const isToBlame = timeoutMs !== undefined && now() - at >= losses.timeoutMs;
      losses.excused.set(id, excused + (isToBlame ? 0 : 1));
    }
    losses.timeoutMs = timeoutMs ?? losses.timeoutMs;
    // Another worker may finish them, so the oldest are forgotten in the end.
    for (const id of losses.excused.keys()) {
      if (losses.excused.size > MAX_WINDOW) losses.excused.delete(id);
    }
    return this.#unsettled();
  }

  #unsettled(): Delivery[] {
    return [...this.#claims].flatMap(([delivery, { isSettled }]) => (isSettled ? [] : delivery));
  }

  #claim(message: ConsumeMessage): Delivery {
    const id = idOf(message);
    const claim = { at: now(), excused: this.losses.excused.get(id) ?? 0, isSettled: false };
    if (claim.excused > 0) this.losses.excused.delete(id);
    const counted = returnsOf(message);
    const delivery: Delivery = {
      id,
      body: message.content,
      redelivered: counted > 0,
      crashes: Math.max(0, counted - claim.excused - 1),
      attempts: 0,
      acknowledge: () => this.#settle(delivery, () => this.credit.settle(message, 'acknowledge')),
      release: () => this.#settle(delivery, () => this.#release(delivery, message)),
      deadLetter: (letter) =>
        this.#settle(delivery, () =>
          this.#inTurn(message, () => this.#deadLetter(message, letter)),
        ),
    };
    this.#claims.set(delivery, claim);
    return delivery;
  }

  #settle(delivery: Delivery, send: () => Promise<boolean>): Promise<boolean> {
    (this.#claims.get(delivery) as ClaimedMessage).isSettled = true;
    if (this.queueChannel.failure) return Promise.resolve(false);
    return this.watchdog.watch(send()).then(
      (isConfirmed) => isConfirmed && this.#claims.delete(delivery),
      (error) => (void this.queueChannel.abandon(error), false),
    );
  }

  async #release(delivery: Delivery, message: ConsumeMessage): Promise<boolean> {
    // Before a cancel, it would be sent straight back here, and be returned a second time.
    await this.credit.followed();
    if (!delivery.redelivered) return this.credit.settle(message, 'requeue');
    return this.#inTurn(message, () => this.#putBack(delivery, message));
  }

  async #putBack(delivery: Delivery, message: ConsumeMessage): Promise<boolean> {
    delivery.mayBeDoubled = true;
    const { queueChannel, publisher } = this;
    const isTaken = await sendBack(queueChannel.topology, (queue) =>
      publisher.copy(queueChannel, message, queue, delivery.id, {
        [RETURNS]: delivery.crashes + 1,
      }),
    ).catch((error) => (error instanceof ItemTooLargeError ? false : Promise.reject(error)));
    return this.credit.settle(message, isTaken ? 'acknowledge' : 'requeue');
  }

  async #deadLetter(message: ConsumeMessage, letter: DeadLetter): Promise<boolean> {
    const { queueChannel, publisher } = this;
    const { id, reason, error, stack, attempts } = letter;
    const headers = { [REASON]: reason, [ERROR]: error, [STACK]: stack, [ATTEMPTS]: attempts };
    const isTaken = await publisher
      .copy(queueChannel, message, queueChannel.topology.dead, id, headers)
      .catch((fault) => (fault instanceof ItemTooLargeError ? undefined : Promise.reject(fault)));
    if (isTaken === false) throw new Error('The queue of dead letters refused one.');
    return this.credit.settle(message, isTaken ? 'acknowledge' : 'reject');
  }

  async #inTurn({ content }: ConsumeMessage, copy: () => Promise<boolean>): Promise<boolean> {
    const bytes = Math.min(Math.max(content.length, MIN_COPY_BYTES), MAX_COPYING_BYTES);
    await (this.#copyTurn = this.#copyTurn.then(async () => {
      while (this.#copyingBytes + bytes > MAX_COPYING_BYTES) {
        await new Promise<void>((resolve) => (this.#onCopied = resolve));
      }
      this.#copyingBytes += bytes;
    }));
    try {
      return !this.queueChannel.failure && (await copy());
    } finally {
      this.#copyingBytes -= bytes;
      this.#onCopied?.();
    }
  }
}
