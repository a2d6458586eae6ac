import {
  Observable,
  Subscription,
  from,
  take,
  type MonoTypeOperatorFunction,
  type ObservableInput,
} from 'rxjs';
import { checkDuration } from '../support/checks.js';
import { after, deadline } from '../support/clock.js';
import { publishing } from '../engine/demand.js';
import { DrainTimeoutError } from '../support/errors.js';
import { unsubscribeWith } from '../engine/unsubscription.js';
import { guard, observe } from '../support/user-code.js';

/**
 * A deadline for the drain. It starts when `notifier` emits. If the source has not ended `limitMs`
 * later, it is unsubscribed, and the stream fails with `DrainTimeoutError`.
 *
 * ```text
 * source    --a--b-----c--d
 * notifier  ----x
 * result    --a--b---#        with a limit of 5
 * ```
 *
 * Unlike `timeout` it ignores gaps, and unlike `takeUntil` it never passes for a success. Work that
 * ends at the very moment of the deadline is in time.
 */
export function drainTimeout<T>(
  notifier: ObservableInput<unknown>,
  limitMs: number,
): MonoTypeOperatorFunction<T> {
  checkDuration('limitMs', limitMs);
  const requested$ = from(notifier).pipe(take(1));
  return (source) =>
    new Observable<T>((subscriber) => {
      const upstream = new Subscription();
      const expire = (): void => {
        const error = new DrainTimeoutError(limitMs);
        guard(() => unsubscribeWith(error, upstream));
        subscriber.error(error);
      };
      subscriber.add(upstream);
      subscriber.add(
        publishing(undefined, () =>
          requested$.subscribe({
            next: () => subscriber.add(deadline(after, limitMs, expire)),
            error: (error) => subscriber.error(error),
          }),
        ),
      );
      if (subscriber.closed) return;
      // A separate observer, so that unsubscribing from the source leaves the subscriber open.
      const relay = {
        next: (value: T) => subscriber.next(value),
        error: (error: unknown) => subscriber.error(error),
        complete: () => subscriber.complete(),
      };
      observe(source, relay, (subscription) => upstream.add(subscription));
    });
}
