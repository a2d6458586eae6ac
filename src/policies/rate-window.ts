/*
 * A sliding window over the latest starts, and the line of those who wait for it. Unlike a fixed
 * window, it allows no burst at its edge.
 *
 * Invariants:
 * - Nobody passes one who waits for this window, so a heavy item is not starved by light ones.
 * - One who waits for another window keeps only its own cost free here, and only once its start is
 *   less than `perMs` away. So a long wait for one limit does not stop the users of another.
 */
import { now, testRuns } from '../support/clock.js';
import { Fifo } from '../support/fifo.js';

/** In any window of `perMs`, the attempts that start cost at most `limit` together. */
export interface RateOptions<T = unknown> {
  limit: number;
  perMs: number;
  /**
   * What an attempt at this item costs, such as its tokens. It is asked once for each item, and a
   * batch costs the sum of its items. An item that costs more than `limit` fails with
   * `ItemTooLargeError`. Without it, each attempt costs 1, and so does each batch.
   */
  cost?: (item: T) => number;
}

export interface RateWaiter {
  /** The window that it waits longest for. */
  readonly blocker: object | undefined;
  /** When it can start. That is `Infinity` while others must go first. */
  readonly readyAt: number;
  costIn(window: object): number;
  wake(): void;
}

/** Once so many attempts have started in one millisecond, so many share one look at the clock. */
const STRIDE = 64;

export class RateWindow<T> {
  readonly line = new Set<RateWaiter>();
  /** The starts of each millisecond. */
  private starts = new Fifo<{ time: number; cost: number; count: number }>();
  /** Starts that have no time yet. They get a later one than their own, which errs on the safe side. */
  private pending = { cost: 0, count: 0 };
  private isBusy = false;
  private used = 0;
  private time = -Infinity;
  private heldUntil: number | undefined = undefined;
  /** The time that timers have shown to pass while a test kept the clock frozen. */
  private frozenMs = 0;
  private testRun = testRuns.count;

  constructor(
    public options: RateOptions<T>,
    readonly isShared: boolean,
  ) {}

  get isHeld(): boolean {
    this.look();
    return this.heldUntil !== undefined;
  }

  /** The first who waits for this window in particular. */
  firstBlocked(except: RateWaiter): RateWaiter | undefined {
    for (const waiter of this.line) if (waiter.blocker === this && waiter !== except) return waiter;
    return undefined;
  }

  /** How long an attempt must wait, behind those who came before `waiter`. */
  waitMs(cost: number, waiter?: RateWaiter): number {
    const { limit, perMs } = this.options;
    const isFree = this.line.size === 0 && this.heldUntil === undefined;
    if (isFree && this.used + cost <= limit && this.testRun === testRuns.count) return 0;
    const time = this.look();
    let needed = Math.min(cost, limit);
    for (const other of waiter ? this.line : []) {
      if (other === waiter) break;
      if (other.readyAt < time - this.frozenMs + perMs) needed += other.costIn(this);
      if (other.blocker === this || needed > limit) return Infinity;
    }
    let readyAt = this.heldUntil ?? time;
    let excess = this.used + needed - limit;
    for (let index = 0, start; excess > 0 && (start = this.starts.at(index)); index++) {
      excess -= start.cost;
      readyAt = Math.max(readyAt, start.time + perMs);
    }
    return readyAt - time;
  }

  take(cost: number): void {
    const { pending, options } = this;
    if (options.limit === Infinity) return;
    this.used += cost;
    pending.cost += cost;
    const isNegligible = ++pending.count < STRIDE && pending.cost < options.limit / 1_000;
    if (!this.isBusy || !isNegligible) this.look();
  }

  hold(ms: number): void {
    const until = this.look() + ms;
    this.heldUntil = Math.max(this.heldUntil ?? until, until);
  }

  change(options: RateOptions<T>): void {
    this.look();
    this.options = { cost: this.options.cost, ...options };
  }

  /** A timer has fired, though the clock has stood still. */
  skip(ms: number): void {
    this.frozenMs += ms;
  }

  /** Takes the time, and brings the window up to it. */
  private look(): number {
    const { pending, options } = this;
    const isNewRun = this.testRun !== testRuns.count;
    if (isNewRun) {
      this.testRun = testRuns.count;
      this.frozenMs = pending.cost = pending.count = 0;
      this.line.clear();
    }
    const time = now() + this.frozenMs;
    // Only a test sets its clock back, to run something else.
    if (isNewRun || time < this.time) [this.starts, this.heldUntil] = [new Fifo(), undefined];
    const { starts } = this;
    this.time = time;
    if (time >= (this.heldUntil ?? Infinity)) this.heldUntil = undefined;
    while (starts.first && time - starts.first.time >= options.perMs) {
      this.used -= starts.shift().cost;
    }
    // This also keeps the rounding errors of fractional costs from adding up.
    if (starts.size === 0) this.used = pending.cost;
    if (pending.count > 0) this.record(time);
    return time;
  }

  private record(time: number): void {
    const { starts, pending } = this;
    let last = starts.size > 0 ? starts.at(starts.size - 1) : undefined;
    if (last?.time !== time) starts.push((last = { time, cost: 0, count: 0 }));
    last.cost += pending.cost;
    last.count += pending.count;
    this.isBusy = last.count >= STRIDE;
    pending.cost = pending.count = 0;
  }
}
