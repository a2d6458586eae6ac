import type { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { StoreError } from '../errors.js';
import { LastingError } from './errors.js';
import { Link, type RabbitConnection } from './link.js';
import type { Topology } from './topology.js';

const REOPEN_MS = 200;

/** Why the broker has stopped reading each connection, while it has. */
const alarms = new WeakMap<RabbitConnection, string>();
/** The sockets' own connections, whose alarms are listened for. */
const heard = new WeakSet<object>();

/** A link that its first use opens, and that the first use after a failure replaces. */
export class LazyLink {
  #opening: Promise<Link> | undefined;
  #stopOpening: AbortController | undefined;
  #link: Link | undefined;
  /** Why there is no link, if the broker has told. */
  #fault: unknown;

  constructor(
    private readonly connection: RabbitConnection,
    readonly topology: Topology,
  ) {}

  /** Waits for a broker that is away, until `close`. */
  get(): Promise<Link> {
    if (this.#opening && !this.#link?.failure) return this.#opening;
    this.#link = undefined;
    const { signal } = (this.#stopOpening = new AbortController());
    return (this.#opening = new Promise((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      this.#open(signal).then(resolve, (error) => {
        if (!signal.aborted) this.#opening = undefined;
        reject(error);
      });
    }));
  }

  /** Why the broker does not answer, as far as is known. `reason` is for an open link. */
  silence(reason: 'unconfirmed' | 'other'): StoreError {
    const { name } = this.topology;
    const alarm = alarms.get(this.connection);
    if (alarm) return new StoreError(name, 'full', `The broker blocks the connection: ${alarm}`);
    if (this.#link) return new StoreError(name, reason, 'The broker does not answer.');
    return new StoreError(name, 'disconnected', this.#fault);
  }

  /** With a `failure`, all that waits for the link fails, and nothing more is sent on it. */
  async close(failure?: StoreError): Promise<void> {
    const link = this.#link;
    this.#stopOpening?.abort(failure);
    this.#opening = this.#link = undefined;
    await (failure ? link?.abandon(failure) : link?.close());
  }

  async #open(signal: AbortSignal): Promise<Link> {
    for (; ; await sleep(REOPEN_MS, undefined, { signal })) {
      try {
        const link = await Link.open(this.connection, this.topology, signal);
        if (signal.aborted) throw await link.close();
        this.#listen(link.channel.connection as unknown as EventEmitter);
        this.#fault = undefined;
        return (this.#link = link);
      } catch (error) {
        if (error instanceof LastingError) throw error;
        this.#fault = (error as StoreError | undefined)?.cause;
      }
    }
  }

  #listen(socket: EventEmitter): void {
    const { connection } = this;
    if (heard.has(socket)) return;
    heard.add(socket);
    const clear = (): boolean => alarms.delete(connection);
    socket.on('blocked', (alarm: string) => alarms.set(connection, alarm));
    socket.on('unblocked', clear).on('close', clear);
  }
}
