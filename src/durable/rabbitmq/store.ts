import { setTimeout as sleep } from 'node:timers/promises';
import type { Message } from 'amqplib';
import { StoreError } from '../errors.js';
import { Pending } from '../pending.js';
import type { DurableStats } from '../interfaces.js';
import type { EncodedMessage, DeliveryListener, Store, StoreConsumer } from '../store.js';
import { ChannelLosses } from './claims.js';
import { idOf } from './copy.js';
import { LazyChannel } from './lazy-channel.js';
import type { RabbitConnection } from './channel.js';
import { sendBack } from './shovel.js';
import { Publisher, type PendingPublish } from './publisher.js';
import { RabbitConsumer } from './consumer.js';
import { queuesOf, type Topology } from './topology.js';
import { Watchdog } from './watchdog.js';

/** How many dead letters are on their way back at a time. */
const BATCH = 32;
/** Requests wait for a broker that is away or silent, until it has answered none for this long. */
const PATIENCE_SECONDS = 10;
/** A stalled queue takes a quarter of a second for each. */
const COUNT_TRIES = 4;
/** The broker refuses messages while another process creates the queue, or it has no leader yet. */
const REFUSAL_WAITS_MS = [20, 80, 400, 1_500];

export class RabbitStore implements Store {
  readonly backend = 'RabbitMQ';
  readonly features = [];
  readonly reordersReleased = true;
  /** Puts and counts have a channel each, since a failed request ends all others on its channel. */
  readonly #putting: LazyChannel;
  readonly #counting: LazyChannel;
  readonly #publisher: Publisher;
  readonly #losses = new ChannelLosses();
  readonly #requeues = new Pending<Promise<unknown>>();
  readonly #counts = new Pending<Promise<unknown>>();
  /** Stands for the puts since the last that were given up. */
  #sender: PendingPublish = { failure: undefined };
  readonly #puts: Watchdog = new Watchdog(PATIENCE_SECONDS, () => {
    this.#sender.failure = giveUp(this.#puts, this.#putting, 'unconfirmed');
    this.#sender = { failure: undefined };
  });
  readonly #reads: Watchdog = new Watchdog(PATIENCE_SECONDS, () =>
    giveUp(this.#reads, this.#counting, 'other'),
  );
  #isClosed = false;

  constructor(
    private readonly connection: RabbitConnection,
    private readonly topology: Topology,
  ) {
    this.#putting = new LazyChannel(connection, topology);
    this.#counting = new LazyChannel(connection, topology);
    this.#publisher = new Publisher(this.#putting);
  }

  async put({ id, body }: EncodedMessage): Promise<boolean> {
    const { name, capacity } = this.topology;
    const options = {
      persistent: true,
      mandatory: true,
      messageId: id,
      contentType: 'application/json',
    } as const;
    const content = Buffer.from(body);
    for (let tries = 0; ; tries++) {
      const sent = this.#publisher.publish(name, content, options, this.#sender);
      const isTaken = await this.#puts.watch(sent);
      if (isTaken || capacity !== undefined) return isTaken;
      if (tries === REFUSAL_WAITS_MS.length) throw this.#refusal();
      await sleep(REFUSAL_WAITS_MS[tries]);
    }
  }

  open(window: number, listener: DeliveryListener): StoreConsumer {
    return new RabbitConsumer(
      this.connection,
      this.topology,
      this.#publisher,
      this.#losses,
      window,
      listener,
    );
  }

  stats(): Promise<DurableStats> {
    return this.#track(this.#counts, this.#reads.watch(this.#count()));
  }

  requeueDeadLetters(): Promise<number> {
    return this.#track(this.#requeues, this.#requeueAll());
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#requeues.emptied();
    // A count may be an observer's, which no stop should wait for. It closes its channel when it ends.
    await Promise.all([this.#putting.close(), this.#counts.size === 0 && this.#counting.close()]);
  }

  /** A closed queue still answers, and then leaves no channel open. */
  async #track<T>(requests: Set<Promise<unknown>>, request: Promise<T>): Promise<T> {
    requests.add(request);
    try {
      return await request;
    } finally {
      requests.delete(request);
      if (this.#isClosed) await this.close();
    }
  }

  async #count(): Promise<DurableStats> {
    const queueChannel = await this.#counting.get();
    const counts = [];
    for (const queue of queuesOf(this.topology))
      counts.push(await queueChannel.count(queue, COUNT_TRIES));
    const [dead = 0, ...waiting] = counts;
    const ready = waiting.reduce((sum, count) => sum + count);
    return { ready, delayed: 0, claimed: undefined, dead };
  }

  /** A letter that cannot go back is held, so that it blocks no other, and is returned at the end. */
  async #requeueAll(): Promise<number> {
    const { topology } = this;
    const own = new LazyChannel(this.connection, topology);
    const dog: Watchdog = new Watchdog(PATIENCE_SECONDS, () => giveUp(dog, own, 'other'));
    const queueChannel = await dog.watch(own.get());
    const errors: unknown[] = [];
    let moved = 0;
    const move = async (letter: Message): Promise<void> => {
      const copyTo = (queue: string): Promise<boolean> =>
        this.#publisher.copy(queueChannel, letter, queue, idOf(letter), {});
      if (!(await dog.watch(sendBack(topology, copyTo)))) throw this.#refusal();
      queueChannel.acks.settle(letter, 'acknowledge');
      moved++;
    };
    try {
      const moves: Promise<unknown>[] = [];
      // It counts first, so that it leaves the letters that come meanwhile.
      for (let left = await dog.watch(queueChannel.count(topology.dead)); left > 0; left--) {
        const letter = await dog.watch(queueChannel.ask((channel) => channel.get(topology.dead)));
        if (!letter) break;
        queueChannel.acks.expect(letter);
        if (moves.push(move(letter).catch((error) => errors.push(error))) === BATCH) {
          await moves.shift();
        }
      }
      await Promise.all(moves);
      if (!(await dog.watch(queueChannel.confirmed()))) throw queueChannel.failure;
      await queueChannel.linger();
    } finally {
      await queueChannel.close();
    }
    if (errors.length > 0) throw errors[0];
    return moved;
  }

  #refusal(): StoreError {
    return new StoreError(
      this.topology.name,
      'other',
      new Error('The broker refused the message.'),
    );
  }
}

/** Fails all that waits, and ends its channel, so that none of it is sent later. */
function giveUp(
  watchdog: Watchdog,
  queueChannel: LazyChannel,
  reason: 'unconfirmed' | 'other',
): StoreError {
  const failure = queueChannel.silence(reason);
  watchdog.fail(failure);
  void queueChannel.close(failure);
  return failure;
}
