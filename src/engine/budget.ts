import type { Unsubscribable } from 'rxjs';
import { currentClock, marbleTime, now, type After } from '../support/clock.js';
import { SLICE_MS, TimeSlice, currentSlice } from './time-slice.js';

/** Stands in before a stage's first step, and under marbles, whose time stands still during work. */
const NO_SLICE = /* @__PURE__ */ new TimeSlice();

interface BudgetOwner {
  readonly after: After;
  readonly supervisor?: { readonly sparedSteps: number } | undefined;
  run(): void;
}

/** One stage's share in the time slice. It keeps the stage from starving timers, signals and I/O. */
export class Budget {
  private slice = NO_SLICE;
  /** The slice's round in which this stage last looked at the clock. */
  private round = -1;
  /** When its first step was, as long as that step's slice lasts. */
  private bornAt = NaN;
  private probe: Unsubscribable | undefined = undefined;
  private wait: Unsubscribable | undefined = undefined;
  private overruns = 0;
  private spared = 0;

  constructor(private readonly owner: BudgetOwner) {}

  /** The time of the latest step, exact to about one slice. */
  get time(): number {
    return this.slice.time;
  }

  get isWaiting(): boolean {
    return this.wait !== undefined;
  }

  /** Counts one step of work, and says whether there is time for it. If not, the owner is run later. */
  step(): boolean {
    return this.slice.stepBlind() || this.look();
  }

  /**
   * Whether one more item may start in a spent slice, so that a burst can fill the free slots. A
   * burst's items are all still running, unlike those of handlers that keep offering follow-up work.
   */
  mayOverrun(running: number): boolean {
    return this.wait === undefined || running === 0 || this.overruns++ <= running;
  }

  /** Quick steps so far say nothing of those to come. */
  refresh(): void {
    this.slice.hurry();
  }

  stop(): void {
    this.wait?.unsubscribe();
    this.probe?.unsubscribe();
    if (this.round === this.slice.round) this.slice.use(-1);
    this.round = -1;
  }

  private look(): boolean {
    const clock = currentClock();
    if (clock === marbleTime) {
      this.stop();
      this.slice = NO_SLICE;
      NO_SLICE.show(clock());
      return true;
    }
    const { after } = this.owner;
    const slice = currentSlice();
    const isNew = slice !== this.slice;
    // A test may have cleared the timer of a slice that was opened before this stage's time.
    if (isNew && slice.isOpen) this.probe = slice.sendProbe(after);
    slice.look(after, clock());
    if (isNew || this.round !== slice.round) {
      slice.use(1);
      this.slice = slice;
      this.round = slice.round;
      this.bornAt = isNew ? slice.time : NaN;
    }
    return this.hasTime();
  }

  private hasTime(): boolean {
    const { slice, owner } = this;
    // A new pipeline starts in its subscriber's call, unless others are waiting already.
    if (!slice.isSpent || (!slice.hasWaiters && slice.time - this.bornAt < SLICE_MS)) return true;
    if (this.spared++ < (owner.supervisor?.sparedSteps ?? 0)) return true;
    this.wait ??= owner.after(
      (resume) => slice.wait(resume),
      () => {
        this.wait = undefined;
        this.overruns = 0;
        owner.run();
      },
    );
    return false;
  }
}

/** How long ago a budget's `time` had the given value. */
export function age(time: number): number {
  return Math.max(0, now() - time);
}
