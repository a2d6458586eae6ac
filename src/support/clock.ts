import { asyncScheduler, type Unsubscribable } from 'rxjs';

/**
 * Starts a timer. A platform may supply its own, to keep timers out of a zone.
 *
 * @param isQuiet - Says, when the timer is due, that its work will reach no user code.
 */
export type After = (delayMs: number, work: () => void, isQuiet?: () => boolean) => Unsubscribable;

// Under CommonJS, each use of the import would be a lookup and a getter call.
const scheduler = asyncScheduler;

export const after: After = (delayMs, work) => scheduler.schedule(() => work(), delayMs);

export function now(): number {
  return scheduler.now();
}

/** A timer that lets everything else due at the same moment go first: a tie goes to the work. */
export function deadline(start: After, limitMs: number, expire: () => void): Unsubscribable {
  let timer = start(limitMs, () => {
    timer = start(0, expire);
  });
  return { unsubscribe: () => timer.unsubscribe() };
}
