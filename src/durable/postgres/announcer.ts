/*
 * Wakes consumers for the puts in the user's transactions. A NOTIFY inside those would make their
 * commits take turns, each with a sync of its own. So this asks whether they have ended, on another
 * connection, and notifies from there.
 *
 * Invariants:
 * - One question runs at a time, for all transactions. They grow rarer as the last put grows older.
 * - It only saves time: consumers also poll. So it gives up at any failure, and at the close.
 */
import { now } from '../../support/clock.js';

const SOONEST_MS = 10;
const LATEST_MS = 1_000;

export class Announcer {
  readonly #open = new Set<string>();
  #putAt = 0;
  #timer: NodeJS.Timeout | undefined;
  #delayMs = Infinity;
  #state: 'waiting' | 'asking' | 'closed' = 'waiting';

  /** @param announce - Notifies if any of these has committed, and gives those that are open. */
  constructor(private readonly announce: (xids: string[]) => Promise<string[]>) {}

  add(xid: string): void {
    this.#open.add(xid);
    this.#putAt = now();
    if (this.#state === 'waiting' && this.#delayMs > SOONEST_MS) this.#askIn(SOONEST_MS);
  }

  close(): void {
    this.#state = 'closed';
    clearTimeout(this.#timer);
  }

  #askIn(delayMs: number): void {
    clearTimeout(this.#timer);
    this.#delayMs = delayMs;
    this.#timer = setTimeout(() => void this.#ask(), delayMs).unref();
  }

  async #ask(): Promise<void> {
    const xids = [...this.#open];
    this.#open.clear();
    this.#state = 'asking';
    for (const xid of await this.announce(xids).catch(() => [])) this.#open.add(xid);
    if (this.#state !== 'asking') return;
    this.#state = 'waiting';
    this.#delayMs = Infinity;
    if (this.#open.size === 0) return;
    this.#askIn(Math.min(Math.max((now() - this.#putAt) / 2, SOONEST_MS), LATEST_MS));
  }
}
