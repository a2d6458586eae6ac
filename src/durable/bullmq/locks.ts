/*
 * The claims that a consumer holds, and the renewal of their locks.
 *
 * Invariants:
 * - Every lock lasts for `leaseMs` from the start of the last renewal that Redis answered. So a renewal
 *   is sent even while nothing is held, and nothing is claimed while the consumer is stale.
 * - A claim whose lock is lost, or has run out in an outage, is revoked, since another worker may
 *   have its job by now.
 */
import type { Worker } from 'bullmq';
import { interval, type Unsubscribable } from 'rxjs';
import { moment, msSince, stalled } from '../lease/expiry.js';
import type { Delivery, DeliveryListener } from '../store.js';
import type { ClaimedJob } from './internals.js';
import { renew } from './scripts.js';

const RENEWALS_PER_LEASE = 4;
/** After more ticks than this without a renewal, the fault is not this process's. */
const PATIENCE_TICKS = 2;

/** Hears how each renewal went. */
interface RenewalListener {
  answered(): void;
  failed(error: unknown): void;
  silent(): void;
}

export class Locks implements Unsubscribable {
  /** Oldest first. */
  readonly held = new Map<ClaimedJob, Delivery>();
  /** The length of their bodies. */
  bytes = 0;
  /** Whether the queue has a global rate limit or concurrency. Unset until Redis has answered. */
  isLimited: boolean | undefined;
  readonly #ticker: Unsubscribable;
  #renewedAt = moment();
  /** Ticks since the last renewal. Unlike the time, they do not grow in a stall of this process. */
  #missed = 0;
  #isRenewing = false;

  constructor(
    private readonly worker: Worker,
    private readonly leaseMs: number,
    private readonly deliveries: DeliveryListener,
    private readonly listener: RenewalListener,
  ) {
    this.#ticker = interval(leaseMs / RENEWALS_PER_LEASE).subscribe(() => this.#tick());
    void this.#renew();
  }

  get isStale(): boolean {
    return msSince(this.#renewedAt) >= this.leaseMs;
  }

  add(claim: ClaimedJob, delivery: Delivery): void {
    this.held.set(claim, delivery);
    this.bytes += claim.body.length;
  }

  delete(claim: ClaimedJob): void {
    if (this.held.delete(claim)) this.bytes -= claim.body.length;
  }

  unsubscribe(): void {
    this.#ticker.unsubscribe();
  }

  /** Does nothing while a renewal is under way. */
  async #renew(): Promise<void> {
    if (this.#isRenewing) return;
    this.#isRenewing = true;
    try {
      do await this.#renewOnce();
      while (this.isStale && !this.worker.closing);
    } catch (error) {
      this.listener.failed(error);
    }
    this.#isRenewing = false;
  }

  async #renewOnce(): Promise<void> {
    const { deliveries, leaseMs } = this;
    const startedAt = moment();
    const { lost, isLimited } = await renew(this.worker, [...this.held.keys()], leaseMs);
    const { isStale } = this;
    const hasChanged = isLimited !== !!this.isLimited;
    const hasStalled = isStale && this.#missed <= PATIENCE_TICKS;
    if (lost.length > 0 && hasStalled) deliveries.advise(stalled(leaseMs));
    this.#revoke(lost);
    this.#renewedAt = startedAt;
    if (!this.isStale) this.#missed = 0;
    this.isLimited = isLimited;
    if (isStale || hasChanged) deliveries.available();
    this.listener.answered();
  }

  #tick(): void {
    if (++this.#missed > PATIENCE_TICKS && this.isStale) {
      if (this.#isRenewing) this.listener.silent();
      this.#revoke([...this.held.keys()]);
    }
    void this.#renew();
  }

  #revoke(claims: ClaimedJob[]): void {
    if (claims.length > 0)
      this.deliveries.revoke(claims.flatMap((claim) => this.held.get(claim) ?? []));
  }
}
