import type { Unsubscribable } from 'rxjs';
import { checkCount, checkDuration } from '../support/checks.js';
import { now, type After } from '../support/clock.js';
import { Fifo } from '../support/fifo.js';

/** At most `limit` attempts start in any window of `perMs`. */
export interface RateOptions {
  limit: number;
  perMs: number;
}

export function checkRate({ limit, perMs }: RateOptions): void {
  checkCount('rate.limit', limit);
  checkDuration('rate.perMs', perMs, 1);
}

/** A sliding window over the latest starts. Unlike a fixed one, it allows no burst at its edge. */
export class RateLimit {
  private readonly starts = new Fifo<number>();
  private timer: Unsubscribable | undefined;

  constructor(
    private readonly options: RateOptions,
    private readonly stage: { after: After; run(): void },
  ) {}

  /** How long the next start has to wait. */
  waitMs(): number {
    const { limit, perMs } = this.options;
    const time = now();
    // A start that seems to lie ahead is from before the clock was set back.
    while (this.starts.size > 0 && Math.abs(time - (this.starts.first as number)) >= perMs) {
      this.starts.shift();
    }
    if (this.starts.size < limit) return 0;
    return Math.min((this.starts.first as number) + perMs - time, perMs);
  }

  /** Whether the next start has to wait. If so, the stage runs again when it may. */
  isSpent(): boolean {
    const waitMs = this.waitMs();
    if (waitMs === 0) return false;
    this.timer ??= this.stage.after(waitMs, () => {
      this.timer = undefined;
      this.stage.run();
    });
    return true;
  }

  spend(): void {
    this.starts.push(now());
  }

  stop(): void {
    this.timer?.unsubscribe();
  }
}
