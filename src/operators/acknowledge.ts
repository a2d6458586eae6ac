import { Observable, type MonoTypeOperatorFunction } from 'rxjs';
import { StageSubscriber, passingOn, publishing } from '../engine/stage-subscriber.js';

/**
 * Acknowledges each item once all that came of it has passed this point. What follows is best effort.
 * Without it, an item is acknowledged only when all later stages are done with it.
 *
 * ```text
 * source      -a---b-|
 * result      -a---b-|     a and b are acknowledged as they pass
 * ```
 *
 * @example
 * ```ts
 * orders.consume(save).pipe(acknowledge(), bufferTime(1_000), concatMap(notify));
 * ```
 */
export function acknowledge<T>(): MonoTypeOperatorFunction<T> {
  return (source) =>
    new Observable<T>((subscriber) => {
      const stageSubscriber = new StageSubscriber<T>(
        { ...passingOn(subscriber), settles: true },
        subscriber,
      );
      subscriber.add(stageSubscriber);
      publishing(stageSubscriber, () => stageSubscriber.observe(source));
    });
}
