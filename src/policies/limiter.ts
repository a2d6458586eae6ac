/*
 * Holds one consumer to its rates.
 *
 * Invariants:
 * - An attempt takes from all of its windows or from none.
 * - A consumer that waits stands in the line of each of its windows, which it joins at one moment.
 *   So all lines have the same order, and no two consumers wait for each other.
 * - It has a timer if it waits for time, and is woken by those ahead if it waits for them.
 */
import { noop, type Unsubscribable } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type { Admission } from '../engine/consumer-hooks.js';
import { now } from '../support/clock.js';
import { Costs } from './costs.js';
import type { RateOptions, RateWaiter, RateWindow } from './rate-window.js';

const toWake = new Set<RateWaiter>();
let isWaking = false;

/** One loop for all, since each wakes the next, and thousands may wait. */
function wakeAll(): void {
  if (isWaking) return;
  isWaking = true;
  try {
    for (const waiter of toWake) if (toWake.delete(waiter)) waiter.wake();
  } finally {
    isWaking = false;
  }
}

export class Limiter<T> implements Admission<T>, RateWaiter {
  blocker: RateWindow<T> | undefined = undefined;
  readyAt = Infinity;
  readonly costs: Costs<T>;
  /** What the next attempt takes from each window. Unset for an item that only fails. */
  private wanted: number[] | undefined;
  private readonly ones: number[];
  private isAsked = false;
  private timer: Unsubscribable | undefined = undefined;

  constructor(
    private readonly consumer: Consumer<T>,
    readonly windows: RateWindow<T>[],
  ) {
    this.wanted = this.ones = windows.map(() => 1);
    this.costs = new Costs(consumer, windows);
    consumer.onStop(() => this.endTurn());
    this.costs.begin();
  }

  /** The earliest time at which an attempt can start, whoever else waits. */
  get nextStartAt(): number {
    const wanted = this.blocker ? this.wanted : this.emptyCosts();
    return now() + Math.max(...this.windows.map((each, at) => each.waitMs(wanted?.[at] ?? 0)));
  }

  get waitingFor(): 'rate' | 'hold' | undefined {
    return this.blocker && (this.windows.some(({ isHeld }) => isHeld) ? 'hold' : 'rate');
  }

  /** Whether it has said no in this step. */
  get isRefusing(): boolean {
    return this.isAsked;
  }

  costIn(window: object): number {
    return this.wanted?.[this.windows.indexOf(window as RateWindow<T>)] ?? 0;
  }

  admits(first: Entry<T>, size: number): boolean {
    const { costs, consumer } = this;
    this.isAsked = true;
    if (!costs.isWeighted) return this.mayTake(this.ones);
    if (!costs.has(first)) {
      // It was sent before this consumer came. Its `cost` may change anything, so look again.
      costs.weigh(first);
      consumer.stage.run();
      return false;
    }
    if (costs.failureOf(first)) {
      this.wanted = undefined;
      return true;
    }
    const own = this.add(this.emptyCosts(), first) as number[];
    // It waits for the room of a whole batch, or batches would shrink to what trickles back.
    let batch = own;
    for (let next = consumer.stage.oldest, count = 1; next && count < size; next = next.next) {
      if (next === first) continue;
      const more = this.add(batch, next);
      if (!more) break;
      [batch, count] = [more, count + 1];
    }
    if (!this.mayTake(batch)) return false;
    this.wanted = own;
    return true;
  }

  adds(entry: Entry<T>): boolean {
    if (!this.costs.isWeighted) return true;
    const more = this.wanted && this.add(this.wanted, entry);
    const fits = more && this.windows.every((each, at) => !each.waitMs(more[at] as number, this));
    if (fits) this.wanted = more;
    return fits === true;
  }

  /** `admits` for another attempt at the same items. */
  admitsAgain(entries: Entry<T> | undefined): boolean {
    const sums = this.emptyCosts();
    for (const entry of batchOf(entries)) {
      this.costs.of(entry)?.forEach((cost, at) => ((sums[at] as number) += cost));
    }
    this.isAsked = true;
    return this.mayTake(sums);
  }

  /** The attempt that was admitted last is starting. */
  take(): void {
    const { windows, wanted } = this;
    for (let at = 0; wanted && at < windows.length; at++) windows[at]?.take(wanted[at] as number);
    this.isAsked = false;
    this.leave();
  }

  /**
   * The consumer has started all that it can. If it has nothing more, it leaves the lines. Only now
   * are the others woken, so that they do not pass its next item before that is in line.
   */
  endTurn(): void {
    const { stage, isStopped } = this.consumer;
    if (isStopped || (!this.isAsked && this.blocker && !stage.isOutOfTime)) this.leave();
    this.isAsked = false;
    if (toWake.size > 0 && !isWaking) stage.soon(wakeAll);
  }

  change(options: RateOptions<T>): void {
    this.windows[0]?.change(options);
    if (options.cost) this.costs.begin();
    this.wakeOthers();
  }

  wake(): void {
    this.consumer.inside(noop);
  }

  /** What an attempt costs before any item is weighed into it. */
  private emptyCosts(): number[] {
    return this.windows.map(({ options }) => (options.cost ? 0 : 1));
  }

  /** @returns Nothing, if the entry cannot be part of the same attempt. */
  private add(sums: number[], entry: Entry<T>): number[] | undefined {
    const more = this.costs.of(entry)?.map((cost, at) => cost + (sums[at] as number));
    const fits = this.windows.every(({ options }, at) => (more?.[at] as number) <= options.limit);
    return fits ? more : undefined;
  }

  private mayTake(wanted: number[]): boolean {
    const { windows } = this;
    let blocker;
    let longestMs = 0;
    this.wanted = wanted;
    for (let at = 0; at < windows.length; at++) {
      const waitMs = (windows[at] as RateWindow<T>).waitMs(wanted[at] as number, this);
      if (waitMs > longestMs) [blocker, longestMs] = [windows[at], waitMs];
    }
    if (blocker) this.wait(blocker, longestMs);
    return blocker === undefined;
  }

  private wait(blocker: RateWindow<T>, waitMs: number): void {
    const time = now();
    const isTimed = this.timer !== undefined || waitMs === Infinity;
    if (isTimed && blocker === this.blocker && time + waitMs === this.readyAt) return;
    if (this.blocker) this.wakeOthers();
    for (const { line } of this.windows) line.add(this);
    this.blocker = blocker;
    this.readyAt = time + waitMs;
    this.timer?.unsubscribe();
    this.timer = undefined;
    if (waitMs === Infinity) return;
    this.timer = this.consumer.after(waitMs, () => {
      this.timer = undefined;
      if (now() === time) for (const window of this.windows) window.skip(waitMs);
    });
  }

  private leave(): void {
    if (this.blocker === undefined) return;
    this.timer?.unsubscribe();
    this.blocker = this.timer = undefined;
    for (const { line } of this.windows) line.delete(this);
    this.wakeOthers();
  }

  private wakeOthers(): void {
    for (const window of this.windows) {
      const other = window.firstBlocked(this);
      if (other) toWake.add(other);
    }
  }
}
