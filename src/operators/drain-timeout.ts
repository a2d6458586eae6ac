import {
  Observable,
  ReplaySubject,
  from,
  map,
  take,
  type MonoTypeOperatorFunction,
  type ObservableInput,
} from 'rxjs';
import { StageSubscriber, passingOn, publishing } from '../engine/stage-subscriber.js';
import { currentSlice } from '../engine/time-slice.js';
import { checkDuration } from '../support/checks.js';
import { after, deadline, now } from '../support/clock.js';
import { DrainTimeoutError } from '../support/errors.js';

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
 *
 * @example
 * ```ts
 * pull(readOrders).pipe(
 *   takeUntil(stop$),
 *   boundedConcatMap(save, { onAbandon }),
 *   drainTimeout(stop$, 5_000),
 * );
 * ```
 */
export function drainTimeout<T>(
  notifier: ObservableInput<unknown>,
  limitMs: number,
): MonoTypeOperatorFunction<T> {
  checkDuration('limitMs', limitMs);
  const requested$ = from(notifier).pipe(take(1));
  return (source) =>
    new Observable<T>((subscriber) => {
      const endsAt$ = new ReplaySubject<number>();
      const deadline$ = endsAt$.pipe(map((endsAt) => Math.max(0, endsAt - now())));
      const stageSubscriber = new StageSubscriber<T>(
        { ...passingOn(subscriber), deadline$ },
        subscriber,
      );
      const expire = (): void => {
        const error = new DrainTimeoutError(limitMs);
        stageSubscriber.stop(error);
        subscriber.error(error);
      };
      const begin = (): void => {
        subscriber.add(currentSlice().race(limitMs));
        subscriber.add(deadline(after, limitMs, expire));
        endsAt$.next(now() + limitMs);
      };
      subscriber.add(stageSubscriber);
      subscriber.add(
        publishing(undefined, () =>
          requested$.subscribe({ next: begin, error: (error) => subscriber.error(error) }),
        ),
      );
      if (!subscriber.closed) publishing(stageSubscriber, () => stageSubscriber.observe(source));
    });
}
