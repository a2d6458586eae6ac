/*
 * The time that all stages together may work before the event loop must turn.
 *
 * Invariants:
 * - A slice is open from the first work until a zero-delay timer, its probe, shows that the loop
 *   has turned. Once it is SLICE_MS old it is spent, and stages wait in line for the next.
 * - While a drain races a deadline, every step looks at the clock, and once that is due the slice
 *   is spent. So the deadline is late by one item at most.
 * - It has a probe only while a stage that used it is alive, so it holds no process open.
 * - Each set of timers has a slice of its own, so a test's fake ones cannot leave another's stuck.
 */
import type { Unsubscribable } from 'rxjs';
import { currentTimers, now, type After } from '../support/clock.js';

export const SLICE_MS = 8;
const MAX_STRIDE = 63;
const FIRST_QUOTA = 8;
/** A deadline that is due needs two turns of the event loop. After this many, its timer is lost. */
const OVERDUE_ROUNDS = 4;

const slices = new WeakMap<object, TimeSlice>();
const isQuiet = (): boolean => true;

export function currentSlice(): TimeSlice {
  const timers = currentTimers();
  let slice = slices.get(timers);
  if (!slice) slices.set(timers, (slice = new TimeSlice()));
  return slice;
}

export class TimeSlice {
  /** The time of the latest look at the clock. */
  time = 0;
  /** Counts the slices. */
  round = 0;
  isSpent = false;
  private start = 0;
  private probe: Unsubscribable | undefined = undefined;
  private users = 0;
  // Reading the clock costs as much as a whole item, so quick steps share one look.
  private stride = 0;
  private stepsUntilLook = 0;
  private readonly line = new Set<() => void>();
  /** How many waiters one slice resumes. What they cost may show only after an `await`. */
  private quota = FIRST_QUOTA;
  private readonly races = new Set<{ endsAt: number; overdue: number }>();
  /** No race ends before this. */
  private dueAt = Infinity;

  get isOpen(): boolean {
    return this.probe !== undefined;
  }

  get hasWaiters(): boolean {
    return this.line.size > 0;
  }

  /** Counts one step, and says whether it may go ahead without a look at the clock. */
  stepBlind(): boolean {
    return --this.stepsUntilLook >= 0;
  }

  /** For a slice that is never opened. */
  show(time: number): void {
    this.time = time;
  }

  hurry(): void {
    this.stride = this.stepsUntilLook = 0;
  }

  /** A drain begins. Unsubscribe when it has ended, or its deadline has struck. */
  race(limitMs: number): Unsubscribable {
    const race = { endsAt: now() + limitMs, overdue: 0 };
    this.races.add(race);
    this.dueAt = Math.min(this.dueAt, race.endsAt);
    this.hurry();
    return { unsubscribe: () => this.races.delete(race) };
  }

  /** Takes the time, and opens the slice if it is closed. */
  look(after: After, time: number): void {
    // Only a test sets its clock back, and it may have cleared the probe with that.
    if (time < this.time) this.close();
    const isQuick = time === this.time && this.races.size === 0;
    this.stride = isQuick ? Math.min(this.stride * 2 + 1, MAX_STRIDE) : 0;
    this.time = time;
    if (!this.isOpen) {
      this.start = time;
      this.probe = this.sendProbe(after);
    }
    this.isSpent ||= time - this.start >= SLICE_MS || (time > this.dueAt && this.isOverdue());
    this.stepsUntilLook = this.isSpent ? 0 : this.stride;
  }

  /** Starts a timer that ends this slice, unless another does so first. */
  sendProbe(after: After): Unsubscribable {
    const { round } = this;
    return after(0, () => round === this.round && this.turn(after), isQuiet);
  }

  /** A stage works in this slice or, with -1, has ended. */
  use(change: 1 | -1): void {
    this.users += change;
    this.closeIfUnused();
  }

  wait(resume: () => void): Unsubscribable {
    this.line.add(resume);
    return { unsubscribe: () => this.line.delete(resume) && this.closeIfUnused() };
  }

  private isOverdue(): boolean {
    this.dueAt = Infinity;
    for (const race of this.races) {
      if (race.endsAt < this.time && ++race.overdue > OVERDUE_ROUNDS) this.races.delete(race);
      else this.dueAt = Math.min(this.dueAt, race.endsAt);
    }
    return this.dueAt < this.time;
  }

  private turn(after: After): void {
    const overran = this.time - this.start > SLICE_MS * 1.25;
    if (overran) this.quota = Math.ceil(this.quota / 2);
    else this.quota += this.isSpent ? 1 : this.quota;
    this.close();
    if (this.hasWaiters) this.look(after, now());
    let resumed = 0;
    for (const resume of this.line) {
      if (resumed >= this.quota || this.isSpent) break;
      resumed++;
      this.line.delete(resume);
      resume();
    }
    this.quota = Math.max(resumed, this.hasWaiters ? 1 : FIRST_QUOTA);
  }

  private closeIfUnused(): void {
    if (this.users === 0 && !this.hasWaiters) this.close();
  }

  private close(): void {
    this.probe?.unsubscribe();
    this.probe = undefined;
    this.isSpent = false;
    this.users = this.stride = this.stepsUntilLook = 0;
    this.round++;
  }
}
