import type { Unsubscribable } from 'rxjs';
import type { Host } from '../engine/task.js';
import { checkCount, checkDuration, checkKeys } from '../support/checks.js';
import { now } from '../support/clock.js';
import { Fifo } from '../support/fifo.js';
import type { Brake } from './turnstile.js';

/** At most `limit` attempts start in any window of `perMs`. */
export interface RateOptions {
  limit: number;
  perMs: number;
}

export function checkRate(rate: RateOptions): void {
  checkKeys('rate', rate, ['limit', 'perMs']);
  checkCount('rate.limit', rate.limit);
  checkDuration('rate.perMs', rate.perMs, 1);
}

/** A sliding window over the latest starts. Unlike a fixed one, it allows no burst at its edge. */
export class RateLimit implements Brake, Unsubscribable {
  private readonly starts = new Fifo<number>();
  private timer: Unsubscribable | undefined;
  /** The time that timers have shown to pass while a test kept the clock frozen. */
  private frozenMs = 0;

  constructor(
    private readonly host: Host,
    public options: RateOptions | undefined,
  ) {}

  get nextStartAt(): number | undefined {
    const { starts, options } = this;
    const isFull = options && starts.size >= options.limit;
    return isFull ? (starts.first as number) + options.perMs - this.frozenMs : undefined;
  }

  holds(): boolean {
    const { starts, options } = this;
    if (!options) return false;
    const { limit, perMs } = options;
    const time = this.now();
    // A start that seems to lie ahead is from before a test set its clock back.
    while (starts.size > 0 && Math.abs(time - (starts.first as number)) >= perMs) starts.shift();
    if (starts.size < limit) return false;
    const waitMs = Math.min((starts.first as number) + perMs - time, perMs);
    this.timer ??= this.host.after(waitMs, () => {
      this.timer = undefined;
      if (this.now() === time) this.frozenMs += waitMs;
    });
    return true;
  }

  pass(): void {
    if (this.options) this.starts.push(this.now());
  }

  change(options: RateOptions): void {
    checkRate(options);
    this.options = { limit: options.limit, perMs: options.perMs };
    this.unsubscribe();
  }

  unsubscribe(): void {
    this.timer?.unsubscribe();
    this.timer = undefined;
  }

  private now(): number {
    return now() + this.frozenMs;
  }
}
