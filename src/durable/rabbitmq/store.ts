import type { Message } from 'amqplib';
import { StoreError } from '../errors.js';
import { Pending } from '../pending.js';
import type { DurableStats } from '../port.js';
import type { Parcel, Sink, Store, Tap } from '../store.js';
import { idOf } from './copy.js';
import { LazyLink, Link, type RabbitConnection } from './link.js';
import { sendBack } from './overflow.js';
import { Publisher } from './publisher.js';
import { RabbitTap } from './tap.js';
import { queuesOf, type Topology } from './topology.js';

/** How many dead letters are on their way back at a time. */
const BATCH = 32;

export class RabbitStore implements Store {
  readonly backend = 'RabbitMQ';
  readonly features = [];
  /** Puts and counts have a channel each, since a failed request ends all others on its channel. */
  readonly #putting: LazyLink;
  readonly #counting: LazyLink;
  readonly #publisher: Publisher;
  readonly #requests = new Pending<Promise<unknown>>();
  #isClosed = false;

  constructor(
    private readonly connection: RabbitConnection,
    private readonly topology: Topology,
  ) {
    this.#putting = new LazyLink(connection, topology);
    this.#counting = new LazyLink(connection, topology);
    this.#publisher = new Publisher(this.#putting);
  }

  async put({ id, body }: Parcel): Promise<boolean> {
    const { name, capacity } = this.topology;
    const isTaken = await this.#publisher.publish(name, Buffer.from(body), {
      persistent: true,
      mandatory: true,
      messageId: id,
      contentType: 'application/json',
    });
    if (isTaken || capacity !== undefined) return isTaken;
    throw this.#refusal();
  }

  open(window: number, sink: Sink): Tap {
    return new RabbitTap(this.connection, this.topology, this.#publisher, window, sink);
  }

  stats(): Promise<DurableStats> {
    return this.#track(this.#count());
  }

  requeueDeadLetters(): Promise<number> {
    return this.#track(this.#requeueAll());
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#requests.emptied();
    await Promise.all([this.#putting.close(), this.#counting.close()]);
  }

  /** A closed queue still answers, and then leaves no channel open. */
  async #track<T>(request: Promise<T>): Promise<T> {
    this.#requests.add(request);
    try {
      return await request;
    } finally {
      this.#requests.delete(request);
      if (this.#isClosed) await this.close();
    }
  }

  async #count(): Promise<DurableStats> {
    const link = await this.#counting.get();
    const [dead = 0, ...waiting] = await Promise.all(
      queuesOf(this.topology).map((queue) => link.count(queue)),
    );
    const ready = waiting.reduce((sum, count) => sum + count);
    return { ready, delayed: 0, claimed: undefined, dead };
  }

  /** A letter that cannot go back is held, so that it blocks no other, and is returned at the end. */
  async #requeueAll(): Promise<number> {
    const link = await Link.open(this.connection, this.topology);
    const { topology } = this;
    const errors: unknown[] = [];
    let moved = 0;
    const move = async (letter: Message): Promise<void> => {
      const copyTo = (queue: string): Promise<boolean> =>
        this.#publisher.copy(link, letter, queue, idOf(letter), {});
      if (!(await sendBack(topology, copyTo))) throw this.#refusal();
      link.acks.acknowledge(letter);
      moved++;
    };
    try {
      const moves: Promise<unknown>[] = [];
      // It counts first, so that it leaves the letters that come meanwhile.
      for (let left = await link.count(topology.dead); left > 0; left--) {
        const letter = await link.ask((channel) => channel.get(topology.dead));
        if (!letter) break;
        link.acks.expect(letter);
        if (moves.push(move(letter).catch((error) => errors.push(error))) === BATCH) {
          await moves.shift();
        }
      }
      await Promise.all(moves);
      if (!(await link.confirmed())) throw link.failure;
      await link.linger();
    } finally {
      await link.close();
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
