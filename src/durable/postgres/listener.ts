/*
 * Hears the server's notifications, for all the consumers on one pool.
 *
 * Invariants:
 * - It has a connection exactly while somebody watches. That one is beside the pool, so that it
 *   takes none from the handlers, and never holds up the pool's `end`.
 * - What is sent while it does not listen is lost, so it wakes everybody each time that it begins.
 * - It only saves time: consumers also poll, and they report the server's failures.
 */
import type { Client, Pool } from 'pg';
import type { Unsubscribable } from 'rxjs';
import { after } from '../../support/clock.js';
import { newClient, socketOf } from './connection.js';
import { CHANNEL } from './sql/terms.js';

const RECONNECT_MS = 1_000;
const KEEP_ALIVE_MS = 10_000;

const listeners = new WeakMap<Pool, Listener>();

interface Watcher {
  queue: string;
  wake(): void;
}

export class Listener {
  readonly #watchers = new Set<Watcher>();
  /** The connection, or the wait for the next one. */
  #current: Unsubscribable | undefined;

  private constructor(private readonly pool: Pool) {}

  static of(pool: Pool): Listener {
    if (!listeners.has(pool)) listeners.set(pool, new Listener(pool));
    return listeners.get(pool) as Listener;
  }

  watch(queue: string, wake: () => void): () => void {
    const watcher = { queue, wake };
    if (this.#watchers.add(watcher).size === 1) this.#connect();
    return () => {
      if (this.#watchers.delete(watcher) && this.#watchers.size === 0) this.#current?.unsubscribe();
    };
  }

  #connect(): void {
    let client: Client;
    try {
      client = newClient(this.pool);
    } catch {
      // The pool's settings are malformed. A round says so, without the password.
      return;
    }
    let isOpen = true;
    const close = (): void => {
      isOpen = false;
      void client.end();
      // A silent server would never close its side.
      socketOf(client)?.destroy();
    };
    const reconnect = (): void => {
      if (!isOpen) return;
      close();
      this.#current = after(RECONNECT_MS, () => this.#connect());
    };
    this.#current = { unsubscribe: close };
    client.on('error', reconnect).on('notification', ({ payload }) => this.#wake(payload));
    client
      .connect()
      // It sends nothing more, so only a probe would find that the server has gone silently.
      .then(() => socketOf(client)?.setKeepAlive(true, KEEP_ALIVE_MS))
      .then(() => client.query(`LISTEN ${CHANNEL}`))
      .then(() => this.#wake(), reconnect);
  }

  #wake(name?: string): void {
    for (const { queue, wake } of this.#watchers) if (name === undefined || name === queue) wake();
  }
}
