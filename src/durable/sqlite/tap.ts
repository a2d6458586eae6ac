/*
 * Claims rows for one consumer, and keeps their leases alive.
 *
 * Invariants:
 * - At most one claim is waiting for its commit. It takes its size when it runs, so it fills the
 *   room that the acknowledgements in the same commit have made, and takes nothing once paused.
 * - A claim misses the puts that follow it in its commit, so one asked for meanwhile comes after it.
 * - Leases are renewed until the tap closes, through a pause too.
 */
import type { Unsubscribable } from 'rxjs';
import { after, now } from '../../support/clock.js';
import type { Delivery, Sink, Tap } from '../store.js';
import { reasonOf, storeError } from './database.js';
import type { Row, Table } from './table.js';

export class SqliteTap implements Tap {
  /** From the claim until the settlement is committed. */
  readonly #held = new Set<Row>();
  #unsettled = 0;
  #isPaused = true;
  #isClaiming = false;
  #wantsClaim = false;
  #renewedAt = now();
  #timer: Unsubscribable;

  constructor(
    private readonly table: Table,
    private readonly pollMs: number,
    private readonly window: number,
    private readonly sink: Sink,
  ) {
    table.writer.listeners.add(this.#onReady);
    this.#timer = this.#nextTick();
  }

  resume(): void {
    this.#isPaused = false;
    this.#claim();
  }

  async pause(): Promise<void> {
    // A claim that has run is delivered in a microtask. One that has not will take nothing.
    this.#isPaused = true;
    await new Promise(setImmediate);
  }

  async close(): Promise<void> {
    this.table.writer.listeners.delete(this.#onReady);
    this.#timer.unsubscribe();
  }

  get #room(): number {
    return this.#isPaused ? 0 : this.window - this.#unsettled;
  }

  get #renewMs(): number {
    return Math.ceil(this.table.options.leaseMs / 3);
  }

  readonly #onReady = (queue: string): void => {
    if (queue === this.table.options.name) this.#claim();
  };

  #nextTick(): Unsubscribable {
    return after(Math.min(this.pollMs, this.#renewMs), () => {
      this.#timer = this.#nextTick();
      try {
        if (this.#isRenewalDue()) this.#write();
        else if (this.#room > 0 && this.table.hasClaimable()) this.#claim();
      } catch (error) {
        // Readers are locked out only for a moment, while another process recovers the log.
        if (reasonOf(error) !== 'locked')
          this.sink.fail(storeError(this.table.options.name, error));
      }
    });
  }

  #isRenewalDue(): boolean {
    return this.#held.size > 0 && Math.abs(now() - this.#renewedAt) >= this.#renewMs;
  }

  #claim(): void {
    if (this.#room > 0) this.#write();
  }

  /** Renews before it claims: after a stall, the claim would take this tap's own rows as expired. */
  #write(): void {
    this.#wantsClaim = this.#isClaiming;
    if (this.#isClaiming) return;
    this.#isClaiming = true;
    this.table
      .write(() => {
        const renews = this.#held.size === 0 || this.#isRenewalDue();
        const renewedAt = renews ? now() : this.#renewedAt;
        if (renews) for (const row of this.#held) this.table.renew(row);
        return { renewedAt, rows: this.#room > 0 ? this.table.claim(this.#room) : [] };
      })
      .then(
        ({ renewedAt, rows }) => {
          this.#renewedAt = renewedAt;
          this.#unsettled += rows.length;
          for (const row of rows) this.#held.add(row);
          for (const row of rows) this.sink.deliver(this.#delivery(row));
          this.#isClaiming = false;
          if (this.#wantsClaim) this.#claim();
        },
        (error) => {
          this.#isClaiming = false;
          this.sink.fail(error);
        },
      );
  }

  #delivery(row: Row): Delivery {
    const { table } = this;
    return {
      id: row.id,
      body: row.body,
      redelivered: row.claims > 1,
      crashes: row.crashes,
      attempts: 0,
      acknowledge: () => this.#settle(row, () => table.acknowledge(row)),
      release: () => this.#settle(row, () => table.release(row)),
      bury: (letter) => this.#settle(row, () => table.bury(row, letter)),
    };
  }

  async #settle(row: Row, change: () => boolean): Promise<boolean> {
    const written = this.table.write(change);
    this.#unsettled--;
    this.#claim();
    try {
      return await written;
    } catch (error) {
      this.sink.fail(error);
      return false;
    } finally {
      this.#held.delete(row);
    }
  }
}
