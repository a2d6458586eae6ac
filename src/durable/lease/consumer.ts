/*
 * Claims rows for one consumer, keeps their leases alive, and settles them, all in rounds.
 *
 * Invariants:
 * - One round runs at a time. It is planned when it starts, so it fills the room that its own
 *   settlements make, and claims nothing once the consumer is paused.
 * - A round may miss a put that wakes the consumer while it runs, so another follows.
 * - Leases are renewed until the consumer closes, through a pause too, and before a round claims: after
 *   a stall, the claim would take this consumer's own rows as expired. For the same reason a round
 *   claims nothing while it leaves settlements to the next.
 * - A claim whose renewal is refused is revoked, since another worker may have its item by now.
 * - A table that cannot be reached is tried until it answers. Once the leases have run out, the claims
 *   are revoked, as other workers become free to take their items. It keeps its settlements for the
 *   table's return, unless it is stopping, so that a stop ends.
 */
import { Subscription, interval, type Unsubscribable } from 'rxjs';
import { MAX_DELAY_MS } from '../../support/checks.js';
import { after } from '../../support/clock.js';
import type { StoreError } from '../errors.js';
import { Pending } from '../pending.js';
import type { Delivery, DeliveryListener, StoreConsumer } from '../store.js';
import { moment, msSince, stalled, type ClockReading } from './expiry.js';
import {
  STEP_ROWS,
  type RoundResult,
  type ClaimedRow,
  type ClaimSource,
  type Round,
  type RowChange,
} from './table.js';

export interface Timing {
  leaseMs: number;
  pollMs: number;
}

interface RowSettlement<C> {
  claim: C;
  change: RowChange;
  confirm(isConfirmed: boolean): void;
}

interface Plan<C> extends Round<C> {
  /** The time from which every lease counts once the round has succeeded. */
  renewedAt: ClockReading;
}

const ACKNOWLEDGE: RowChange = { kind: 'acknowledge' };
const RELEASE: RowChange = { kind: 'release' };
/** From this size on, a window is claimed in halves. Below it, twice the commits cost more. */
const SPLIT_WINDOW = 128;
const FIRST_RETRY_MS = 25;
const LAST_RETRY_MS = 1_000;

function sizeOf({ body }: ClaimedRow): number {
  return typeof body === 'string' ? body.length : 0;
}

export class LeaseConsumer<C extends ClaimedRow> implements StoreConsumer {
  /** Claimed, and not settled. */
  readonly #held = new Map<C, Delivery>();
  /** Settled, and not answered, oldest first. */
  readonly #settlements: RowSettlement<C>[] = [];
  /** The plans that claim anything, until that has been delivered. */
  readonly #claiming = new Pending<Plan<C>>();
  readonly #renewMs: number;
  readonly #watches = new Subscription();
  #state: 'paused' | 'claiming' | 'stopping' | 'closed' = 'paused';
  #heldBytes = 0;
  /** A round is running, or waiting to be tried again. */
  #isRunning = false;
  /** The wait after the last round, if that failed. */
  #retryMs = 0;
  #retry: Unsubscribable | undefined;
  #mayFindRows = false;
  #renewedAt = moment();
  /** Set for the moment at which the next delayed row is due. */
  #alarm: Unsubscribable | undefined;

  /** @param maxBytes - It claims no more while the bodies that it holds are this large. */
  constructor(
    private readonly table: ClaimSource<C>,
    private readonly timing: Timing,
    private window: number,
    private readonly listener: DeliveryListener,
    private readonly maxBytes = Infinity,
  ) {
    this.#renewMs = Math.ceil(timing.leaseMs / 3);
    this.#watches.add(table.watch(this.#wake, (claim) => this.#revoke([claim])));
    this.#watches.add(interval(timing.pollMs).subscribe(() => void this.#poll()));
    this.#watches.add(interval(this.#renewMs / 4).subscribe(() => this.#start()));
  }

  get isStale(): boolean {
    return msSince(this.#renewedAt) >= this.timing.leaseMs;
  }

  resume(): void {
    if (this.#state === 'paused') this.#state = 'claiming';
    this.#wake();
  }

  resize(window: number): void {
    this.window = window;
    this.#wake();
  }

  pause(isStop = false): Promise<void> {
    if (this.#state === 'claiming') this.#state = 'paused';
    if (this.#state === 'paused' && isStop) this.#state = 'stopping';
    return this.#claiming.emptied();
  }

  async close(): Promise<void> {
    this.#state = 'closed';
    this.#watches.unsubscribe();
    this.#alarm?.unsubscribe();
    if (this.#retry) this.#tryAgain();
  }

  get #room(): number {
    const mayClaim = this.#state === 'claiming' && this.#heldBytes < this.maxBytes;
    return mayClaim ? this.window - this.#held.size : 0;
  }

  /** The most that one round claims. */
  get #share(): number {
    const isSplit = this.table.nextTurn && this.window >= SPLIT_WINDOW;
    return Math.min(isSplit ? Math.ceil(this.window / 2) : this.window, STEP_ROWS);
  }

  readonly #wake = (): void => {
    this.#mayFindRows = true;
    this.#start();
  };

  #revoke(claims: Iterable<C>): void {
    this.listener.revoke([...claims].flatMap((claim) => this.#held.get(claim) ?? []));
  }

  async #poll(): Promise<void> {
    if (this.#room <= 0 || this.#isRunning) return;
    // It is for a round to tell what is wrong.
    if ((await this.table.peek?.().catch(() => true)) ?? true) this.#wake();
  }

  #isRenewalDue(): boolean {
    const isDue = this.#held.size > 0 && msSince(this.#renewedAt) >= this.#renewMs;
    return isDue && this.#state !== 'closed';
  }

  #needsRound(): boolean {
    const wantsRows = this.#mayFindRows && this.#room > 0;
    return this.#settlements.length > 0 || wantsRows || this.#isRenewalDue();
  }

  #start(): void {
    if (!this.#isRunning && this.#needsRound()) void this.#run();
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    try {
      let isAhead = false;
      do {
        if (!isAhead && this.table.nextTurn) await this.table.nextTurn();
        this.#mayFindRows = false;
        const [plan, answer] = await this.#exchange();
        this.#take(plan, answer);
        const deliver = (): void => this.#deliver(plan, answer.claimed);
        // The next round is sent first, so that the server works on it while these are handled.
        isAhead = answer.claimed.length === this.#share && this.#room > 0;
        if (isAhead && this.table.nextTurn) void this.table.nextTurn().then(deliver);
        else deliver();
      } while (this.#needsRound());
      this.#isRunning = false;
    } catch (error) {
      if (this.#state !== 'closed' && this.table.isPassing(error)) return this.#waitOut(error);
      this.#isRunning = false;
      const unanswered = this.#settlements.splice(0);
      this.listener.fail(error);
      for (const { confirm } of unanswered) confirm(false);
    }
  }

  async #exchange(): Promise<[Plan<C>, RoundResult<C>]> {
    let plan: Plan<C> | undefined;
    const replan = (): Plan<C> => {
      if (plan) this.#claiming.delete(plan);
      return (plan = this.#plan());
    };
    try {
      // A renewal that gets no answer can be tried again several times within the lease.
      const answer = await this.table.exchange(replan, this.#renewMs / 2);
      return [plan as Plan<C>, answer];
    } catch (error) {
      if (plan) this.#claiming.delete(plan);
      throw error;
    }
  }

  #waitOut(error: unknown): void {
    this.listener.unavailable(error as StoreError);
    if (this.isStale) this.#revoke(this.#held.keys());
    if (this.isStale && this.#state === 'stopping') {
      for (const { confirm } of this.#settlements.splice(0)) confirm(false);
    }
    this.#retryMs = Math.min(this.#retryMs * 2 || FIRST_RETRY_MS, LAST_RETRY_MS);
    this.#retry = after(this.#retryMs, this.#tryAgain);
  }

  readonly #tryAgain = (): void => {
    this.#retry?.unsubscribe();
    this.#retry = undefined;
    this.#isRunning = false;
    this.#wake();
  };

  #plan(): Plan<C> {
    let steps = 0;
    const over = this.#settlements.findIndex(
      ({ change }) => change !== RELEASE && ++steps > STEP_ROWS,
    );
    const settlements = this.#settlements.slice(0, over < 0 ? undefined : over);
    const settlesAll = settlements.length === this.#settlements.length;
    const renews = this.#held.size === 0 || this.#isRenewalDue();
    const plan = {
      settlements,
      renewals: renews ? [...this.#held.keys()] : [],
      renewedAt: renews ? moment() : this.#renewedAt,
      limit: settlesAll ? Math.max(0, Math.min(this.#room, this.#share)) : 0,
    };
    if (plan.limit > 0) this.#claiming.add(plan);
    return plan;
  }

  #take(plan: Plan<C>, { lost, claimed, nextInMs }: RoundResult<C>): void {
    const { isStale } = this;
    const wasAway = this.#retryMs > 0;
    if (lost.size > 0 && isStale && !wasAway) this.listener.advise(stalled(this.timing.leaseMs));
    this.#renewedAt = plan.renewedAt;
    this.#retryMs = 0;
    for (const { claim, confirm } of this.#settlements.splice(0, plan.settlements.length)) {
      confirm(!lost.has(claim));
    }
    if (lost.size > 0) this.#revoke(lost);
    if (isStale || wasAway) this.listener.available();
    for (const claim of claimed) {
      this.#held.set(claim, this.#delivery(claim));
      this.#heldBytes += sizeOf(claim);
    }
    this.#alarm?.unsubscribe();
    if (claimed.length === plan.limit || nextInMs === 0) this.#mayFindRows = true;
    else if (nextInMs !== undefined && this.#state !== 'closed') {
      this.#alarm = after(Math.min(nextInMs, MAX_DELAY_MS), this.#wake);
    }
  }

  #deliver(plan: Plan<C>, claimed: C[]): void {
    for (const claim of claimed) this.listener.deliver(this.#held.get(claim) as Delivery);
    this.#claiming.delete(plan);
  }

  #delivery(claim: C): Delivery {
    return {
      id: claim.id,
      body: claim.body,
      redelivered: claim.claims > 1,
      crashes: claim.crashes,
      attempts: claim.attempts,
      key: claim.key,
      acknowledge: () => this.#settle(claim, ACKNOWLEDGE),
      release: () => this.#settle(claim, RELEASE),
      postpone: (delayMs, attempts) => this.#settle(claim, { kind: 'postpone', delayMs, attempts }),
      deadLetter: (letter) => this.#settle(claim, { kind: 'bury', letter }),
    };
  }

  #settle(claim: C, change: RowChange): Promise<boolean> {
    this.#held.delete(claim);
    this.#heldBytes -= sizeOf(claim);
    return new Promise((confirm) => {
      this.#settlements.push({ claim, change, confirm });
      this.#start();
    });
  }
}
