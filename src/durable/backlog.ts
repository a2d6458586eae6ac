/*
 * The latest count of a store, for observers that cannot wait for one.
 *
 * Invariants:
 * - One count runs at a time. A large store is slow to count, so the pause after a count grows with
 *   its duration, and is longer while nobody reads.
 * - A count that fails leaves the last one, whose age then shows it.
 */
import { noop, type Unsubscribable } from 'rxjs';
import type { StoredCounts } from '../engine/faces.js';
import { after, now } from '../support/clock.js';
import type { DurableStats } from './port.js';
import type { Store } from './store.js';

/** By then a consumer has made its first claims. */
const FIRST_MS = 100;
const LEAST_PAUSE_MS = 1_000;
const PAUSE_PER_MS = 20;
const UNREAD_TIMES = 10;

export class Backlog implements Unsubscribable {
  #latest: { stats: DurableStats; at: number } | undefined;
  /** When a reader may start the next count. */
  #dueAt = 0;
  #timer: Unsubscribable | undefined = after(FIRST_MS, () => this.#count());

  constructor(private readonly store: Store) {}

  read(): StoredCounts | undefined {
    if (now() >= this.#dueAt) this.#count();
    if (!this.#latest) return undefined;
    const { claimed, ...counts } = this.#latest.stats;
    return { ...counts, claimed: claimed ?? null, ageMs: Math.round(now() - this.#latest.at) };
  }

  unsubscribe(): void {
    this.#timer?.unsubscribe();
    this.#timer = undefined;
  }

  #count(): void {
    if (!this.#timer) return;
    const at = now();
    this.#timer.unsubscribe();
    this.#dueAt = Infinity;
    // Not within the reader's call: SQLite counts synchronously.
    void Promise.resolve()
      .then(() => this.store.stats())
      .then((stats) => (this.#latest = { stats, at }), noop)
      .then(() => {
        const pauseMs = Math.max(LEAST_PAUSE_MS, Math.min(now() - at, 10_000) * PAUSE_PER_MS);
        this.#dueAt = now() + pauseMs;
        this.#timer &&= after(pauseMs * UNREAD_TIMES, () => this.#count());
      });
  }
}
