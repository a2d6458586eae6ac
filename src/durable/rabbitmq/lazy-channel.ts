import type { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { StoreError } from '../errors.js';
import { LastingError } from './errors.js';
import { QueueChannel, type RabbitConnection } from './channel.js';
import type { Topology } from './topology.js';

const REOPEN_MS = 200;

/** Why the broker has stopped reading each connection, while it has. */
const alarms = new WeakMap<RabbitConnection, string>();
/** The sockets' own connections, whose alarms are listened for. */
const heard = new WeakSet<object>();

/** A channel that its first use opens, and that the first use after a failure replaces. */
export class LazyChannel {
  #opening: Promise<QueueChannel> | undefined;
  #stopOpening: AbortController | undefined;
  #queueChannel: QueueChannel | undefined;
  /** Why there is no channel, if the broker has told. */
  #fault: unknown;

  constructor(
    private readonly connection: RabbitConnection,
    readonly topology: Topology,
  ) {}

  /** Waits for a broker that is away, until `close`. */
  get(): Promise<QueueChannel> {
    if (this.#opening && !this.#queueChannel?.failure) return this.#opening;
    this.#queueChannel = undefined;
    const { signal } = (this.#stopOpening = new AbortController());
    return (this.#opening = new Promise((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      this.#open(signal).then(resolve, (error) => {
        if (!signal.aborted) this.#opening = undefined;
        reject(error);
      });
    }));
  }

  /** Why the broker does not answer, as far as is known. `reason` is for an open channel. */
  silence(reason: 'unconfirmed' | 'other'): StoreError {
    const { name } = this.topology;
    const alarm = alarms.get(this.connection);
    if (alarm) return new StoreError(name, 'full', `The broker blocks the connection: ${alarm}`);
    if (this.#queueChannel) return new StoreError(name, reason, 'The broker does not answer.');
    return new StoreError(name, 'disconnected', this.#fault);
  }

  /** With a `failure`, all that waits for the channel fails, and nothing more is sent on it. */
  async close(failure?: StoreError): Promise<void> {
    const queueChannel = this.#queueChannel;
    this.#stopOpening?.abort(failure);
    this.#opening = this.#queueChannel = undefined;
    await (failure ? queueChannel?.abandon(failure) : queueChannel?.close());
  }

  async #open(signal: AbortSignal): Promise<QueueChannel> {
    for (; ; await sleep(REOPEN_MS, undefined, { signal })) {
      try {
        const queueChannel = await QueueChannel.open(this.connection, this.topology, signal);
        if (signal.aborted) throw await queueChannel.close();
        this.#listen(queueChannel.channel.connection as unknown as EventEmitter);
        this.#fault = undefined;
        return (this.#queueChannel = queueChannel);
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
