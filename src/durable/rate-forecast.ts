import type { RateOptions } from '../policies/rate.js';
import { now } from '../support/clock.js';
import { Fifo } from '../support/fifo.js';

/** Looks ahead for a consumer with a `rate`, whose limiter only tells whether it holds now. */
export class RateForecast {
  readonly #starts = new Fifo<number>();

  started(): void {
    this.#starts.push(now());
  }

  /** The earliest time for the next start. It forgets the starts that have no bearing on that. */
  nextStartAt({ limit, perMs }: RateOptions = { limit: 1, perMs: 0 }): number {
    const starts = this.#starts;
    const time = now();
    while (starts.size > limit || (starts.first ?? Infinity) + perMs <= time) starts.shift();
    return starts.size < limit ? -Infinity : (starts.first as number) + perMs;
  }
}
