import type { Unsubscribable } from 'rxjs';
import type { CallHost } from '../engine/call-interfaces.js';
import { currentClock } from '../support/clock.js';
import { List, type ListNode } from '../support/list.js';

export interface Countdown extends ListNode<Countdown> {
  endsAt: number;
  /** How many timers had been set before it began. */
  round: number;
  /** It must remove itself. */
  expire(): void;
}

/**
 * The one timer for all of a consumer's timeouts. They fall due in the order in which they began, so
 * it is set for the first, and left to run when that ends in time.
 */
export class TimeoutTimer implements Unsubscribable {
  private readonly running = new List<Countdown>();
  private timer: Unsubscribable | undefined = undefined;
  private dueAt = Infinity;
  private round = 0;
  /** Finding the clock costs more than reading it, so that is done only when the timer starts. */
  private clock = currentClock();

  constructor(
    private readonly host: CallHost,
    readonly limitMs: number,
  ) {}

  add(countdown: Countdown, leftMs: number): void {
    if (this.timer === undefined) this.clock = currentClock();
    countdown.endsAt = this.clock() + leftMs;
    countdown.round = this.round;
    let before = this.running.last;
    while (before !== undefined && before.endsAt > countdown.endsAt) before = before.previous;
    this.running.insertAfter(before, countdown);
    if (countdown.endsAt < this.dueAt) this.arm(countdown.endsAt, leftMs);
  }

  remove(countdown: Countdown): void {
    if (this.running.has(countdown)) this.running.remove(countdown);
  }

  leftMsOf({ endsAt }: Countdown): number {
    return Math.min(endsAt - this.clock(), this.limitMs);
  }

  /** An idle consumer must hold no timer. */
  stopIfIdle(): void {
    if (this.running.first === undefined) this.unsubscribe();
  }

  unsubscribe(): void {
    this.timer?.unsubscribe();
    this.timer = undefined;
    this.dueAt = Infinity;
  }

  private arm(dueAt: number, delayMs: number): void {
    this.timer?.unsubscribe();
    this.dueAt = dueAt;
    this.round++;
    this.timer = this.host.after(delayMs, () => {
      // The hop gives a tie to the work.
      const time = this.clock();
      this.timer = this.host.after(0, () => this.expire(time));
    });
  }

  private expire(time: number): void {
    // As they are now, since the end of one job may start the next, which sets the timer anew.
    const { running, dueAt, round } = this;
    // A test may have frozen the clock, so the timer is trusted for those that it was set after.
    const isDue = (each: Countdown): boolean =>
      each.endsAt <= time || (each.endsAt <= dueAt && each.round < round);
    while (running.first && isDue(running.first)) running.first.expire();
    if (running.first) this.arm(running.first.endsAt, Math.max(0, this.leftMsOf(running.first)));
    else this.unsubscribe();
  }
}
