/*
 * The latest count of a store, for observers that cannot wait for one.
 *
 * Invariants:
 * - One count runs at a time. A large store is slow to count, so the pause after a count grows with
 *   its duration, and is longer while nobody reads.
 * - A reader starts nothing, so no timer ends up in its context, such as Angular's zone.
 */
import type { Unsubscribable } from 'rxjs';
import type { StoredCounts } from '../engine/interfaces.js';
import { after, now } from '../support/clock.js';
import type { StoreError } from './errors.js';
import type { DurableStats } from './interfaces.js';
import type { Store } from './store.js';

/** By then a consumer has made its first claims. */
const FIRST_MS = 100;
const LEAST_PAUSE_MS = 1_000;
const PAUSE_PER_MS = 20;
const UNREAD_TIMES = 10;
const LEAST_POLL_MS = 25;

/** Counts a store again and again until `isOver` says so. A count that a wait may mend is left out. */
export async function countUntil(
  store: Store,
  isOver: (stats: DurableStats | undefined) => boolean,
): Promise<void> {
  while (!isOver(undefined)) {
    const at = now();
    const stats = await store.stats().catch((error: StoreError) => {
      if (error.reason !== 'disconnected' && error.reason !== 'locked') throw error;
      return undefined;
    });
    if (isOver(stats)) return;
    const pauseMs = Math.min(LEAST_POLL_MS + (now() - at) * PAUSE_PER_MS, LEAST_PAUSE_MS);
    await new Promise<void>((resolve) => after(pauseMs, resolve));
  }
}

export class Backlog implements Unsubscribable {
  #latest: { stats: DurableStats; at: number } | undefined;
  /** How many more pauses go by before the next count. */
  #pausesLeft = 0;
  #timer: Unsubscribable | undefined = after(FIRST_MS, () => void this.#count());

  constructor(
    private readonly store: Store,
    private readonly onCount: () => void,
  ) {}

  read(): StoredCounts | undefined {
    this.#pausesLeft = 0;
    if (!this.#latest) return undefined;
    const { claimed, ...counts } = this.#latest.stats;
    return { ...counts, claimed: claimed ?? null, ageMs: Math.round(now() - this.#latest.at) };
  }

  unsubscribe(): void {
    this.#timer?.unsubscribe();
    this.#timer = undefined;
  }

  async #count(): Promise<void> {
    const at = now();
    this.#pausesLeft = UNREAD_TIMES;
    try {
      this.#latest = { stats: await this.store.stats(), at };
      this.onCount();
    } catch {
      // The last count stays, and its age shows that it is old.
    }
    this.#pause(Math.max(LEAST_PAUSE_MS, Math.min(now() - at, 10_000) * PAUSE_PER_MS));
  }

  #pause(ms: number): void {
    this.#timer &&= after(ms, () => {
      if (--this.#pausesLeft > 0) this.#pause(ms);
      else void this.#count();
    });
  }
}
