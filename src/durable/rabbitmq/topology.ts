/*
 * What is stored, which later releases must go on reading:
 * - An item is a persistent message whose `messageId` is its id. One that was put back may have the
 *   header `x-rx-drain-returns`, and a dead letter has `x-rx-drain-reason`, `-attempts`, `-error`
 *   and `-stack`. A copy drops `expiration`, `userId`, `CC` and `BCC`, and counts the fields that
 *   it could not keep in `x-rx-drain-dropped`.
 * - The queues are durable quorum queues. `name` and `name.overflow` dead-letter to `name.dead`.
 * - Each has the highest `x-delivery-limit`, or RabbitMQ 4 would give up on a message after 20
 *   returns. A queue without one is used as it is; the changelog has the policy that adds it.
 */
import type { Options } from 'amqplib';

/**
 * RabbitMQ 4 gives up on a message after 20 returns unless a queue says otherwise. Its value for
 * "never", -1, makes RabbitMQ 3 give up at the first.
 */
const DELIVERY_LIMIT = 2 ** 31 - 1;

/** The queues behind one `RabbitQueue`. */
export interface Topology {
  readonly name: string;
  readonly capacity: number | undefined;
  readonly dead: string;
  /** With a capacity: where a message that must go back waits for room. */
  readonly overflow: string | undefined;
}

export function topologyOf(name: string, capacity: number | undefined): Topology {
  const overflow = capacity === undefined ? undefined : `${name}.overflow`;
  return { name, capacity, dead: `${name}.dead`, overflow };
}

/** In the order of their declaration: each exists before anything can be sent on to it. */
export function queuesOf({ name, dead, overflow }: Topology): string[] {
  return overflow ? [dead, overflow, name] : [dead, name];
}

/** Version 1 had no delivery limit. A queue's arguments cannot change, so such queues live on. */
export function declarationOf(
  { name, capacity, dead }: Topology,
  queue: string,
  version: 1 | 2,
): Options.AssertQueue {
  // Only quorum queues count deliveries, which is how an item that kills its workers is known.
  const limit = version === 1 ? {} : { 'x-delivery-limit': DELIVERY_LIMIT };
  const quorum = { durable: true, arguments: { 'x-queue-type': 'quorum', ...limit } };
  if (queue === dead) return quorum;
  return {
    ...quorum,
    // For a message that is too large to copy, and for what the broker itself gives up on.
    deadLetterExchange: '',
    deadLetterRoutingKey: dead,
    ...(queue === name && capacity && { maxLength: capacity, overflow: 'reject-publish' }),
  };
}

/** Whether the broker refused version 2 of a queue that may be of version 1. */
export function isOtherVersion(error: unknown): boolean {
  return String((error as Error).message).includes("inequivalent arg 'x-delivery-limit'");
}
