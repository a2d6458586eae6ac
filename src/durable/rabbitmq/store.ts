import { StoreError } from '../errors.js';
import type { Parcel, Sink, Store, Tap } from '../store.js';
import { Link, type RabbitConnection, type Topology } from './link.js';
import { RabbitTap } from './tap.js';

export class RabbitStore implements Store {
  readonly backend = 'RabbitMQ';
  readonly features = [];
  /** The channel for puts. The first put opens it, and the first after a failure opens another. */
  #link: Promise<Link> | undefined;

  constructor(
    private readonly connection: RabbitConnection,
    private readonly topology: Topology,
  ) {}

  async put({ id, body }: Parcel): Promise<boolean> {
    const { name, capacity } = this.topology;
    const link = await (this.#link ??= this.#openLink());
    const isTaken = await link.publish(name, Buffer.from(body), {
      persistent: true,
      mandatory: true,
      messageId: id,
      contentType: 'application/json',
    });
    if (isTaken || capacity !== undefined) return isTaken;
    throw new StoreError(name, 'other', new Error('The broker refused the message.'));
  }

  open(window: number, sink: Sink): Tap {
    return new RabbitTap(this.connection, this.topology, window, sink);
  }

  async close(): Promise<void> {
    const link = await this.#link?.catch(() => undefined);
    await link?.close();
  }

  #openLink(): Promise<Link> {
    const opening = Link.open(this.connection, this.topology);
    const forget = (): void => (this.#link = undefined);
    opening.then((link) => link.closed).then(forget, forget);
    return opening;
  }
}
