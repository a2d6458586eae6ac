import type { Unsubscribable } from 'rxjs';
import { now, type After } from '../support/clock.js';

const SLICE_MS = 8;
const MAX_STRIDE = 63;

/**
 * Keeps an always-ready stage from starving timers, signals and I/O.
 *
 * Work arms a zero-delay timer. If that has not fired a slice later, the event loop has not turned,
 * and the stage waits for it. Virtual time stands still during work, so marbles never see a yield.
 */
export class Pacer {
  /** Milliseconds since the stage began, as of the latest look: exact to about one slice. */
  time = 0;
  private readonly origin = now();
  private readonly after: After;
  private readonly resume: () => void;
  private timer: Unsubscribable | undefined = undefined;
  private sliceStart = 0;
  private yielding = false;
  private overruns = 0;
  // Reading the clock costs as much as a whole item, so quick steps share one look.
  private stride = 0;
  private stepsUntilLook = 0;

  constructor(after: After, resume: () => void) {
    this.after = after;
    this.resume = resume;
  }

  /** Counts one step of work, and says whether there is time for it. If not, `resume` follows. */
  step(): boolean {
    if (--this.stepsUntilLook < 0) this.look();
    return this.stepsUntilLook >= 0;
  }

  /**
   * Whether one more item may start in a spent slice, so that a burst can fill the free slots. A
   * burst's items are all still running, unlike those of handlers that keep offering follow-up work.
   */
  mayOverrun(running: number): boolean {
    return !this.yielding || running === 0 || this.overruns++ <= running;
  }

  /** How long ago `time` had the given value. */
  age(time: number): number {
    return Math.max(0, now() - this.origin - time);
  }

  stop(): void {
    this.timer?.unsubscribe();
  }

  private look(): void {
    const time = now() - this.origin;
    this.stride = time === this.time ? Math.min(this.stride * 2 + 1, MAX_STRIDE) : 0;
    // As a small integer it is stored in each entry without an allocation.
    this.time = time === (time | 0) ? time | 0 : time;
    if (this.timer === undefined) {
      this.sliceStart = time;
      const isQuiet = (): boolean => !this.yielding;
      this.timer = this.after(0, () => this.turned(), isQuiet);
    }
    this.yielding ||= Math.abs(time - this.sliceStart) >= SLICE_MS;
    this.stepsUntilLook = this.yielding ? -1 : this.stride;
  }

  private turned(): void {
    const yielded = this.yielding;
    this.timer = undefined;
    this.yielding = false;
    this.stride = this.stepsUntilLook = this.overruns = 0;
    if (yielded) this.resume();
  }
}
