import { asyncScheduler, type Unsubscribable } from 'rxjs';

/** Calls `work` at a moment of its own choosing. */
export type Cue = (work: () => void) => Unsubscribable;

/**
 * Starts a timer, or waits for a cue. A platform may supply its own, to keep waits out of a zone.
 *
 * @param isQuiet - Says, when the timer is due, that its work will reach no user code.
 */
export type After = (
  when: number | Cue,
  work: () => void,
  isQuiet?: () => boolean,
) => Unsubscribable;

// Under CommonJS, each use of the import would be a lookup and a getter call.
const scheduler = asyncScheduler;
const realDate = Date;
const realNow = performance.now;

export const after: After = (when, work) =>
  typeof when === 'number' ? scheduler.schedule(() => work(), when) : when(work);

export const marbleTime = (): number => scheduler.now();
const fakeDateTime = (): number => Date.now();
const steadyTime = (): number => Math.floor(performance.now());

/**
 * The clock that keeps step with the timers. Outside tests that is the monotonic one. Only a
 * `TestScheduler` makes the scheduler disagree with `Date`, and fake timers that leave
 * `performance` alone, as Angular's do, show their time through a `Date` class of their own.
 */
export function currentClock(): () => number {
  const date = Date.now();
  const scheduled = scheduler.now();
  if (scheduled < date || (scheduled > date && scheduled > Date.now())) return marbleTime;
  return Date !== realDate && performance.now === realNow ? fakeDateTime : steadyTime;
}

/** Stands for the timers in use. It changes when a test installs fake ones. */
export function currentTimers(): object {
  return setInterval;
}

/** The test kit counts its runs here. Each has a time of its own, which the clock cannot show. */
export const testRuns = { count: 0 };

/** Whole milliseconds, for durations only: it has no fixed origin. */
export function now(): number {
  return currentClock()();
}

/** By the wall clock. It is `NaN` for a text that is no date. */
export function msUntilDate(text: string): number {
  return Date.parse(text) - Date.now();
}

/** A timer that lets everything else due at the same moment go first: a tie goes to the work. */
export function deadline(
  start: (delayMs: number, work: () => void) => Unsubscribable,
  limitMs: number,
  expire: () => void,
): Unsubscribable {
  let timer = start(limitMs, () => {
    timer = start(0, expire);
  });
  return { unsubscribe: () => timer.unsubscribe() };
}
