import { Observable, from, type ObservableInput } from 'rxjs';
import { bind } from '../engine/binding.js';
import type { Demand } from '../engine/demand.js';
import { publishing } from '../engine/stage-subscriber.js';
import { checkType } from '../support/checks.js';
import { NoDemandError } from '../support/errors.js';

/**
 * Gives the next stage's `Demand` to a source that you pace yourself, or that cannot find it.
 *
 * ```text
 * whenRoom    (xx)x---x
 * source      (ab)c---(d|)             emits one item in each call
 * result      ----A---B---C---(D|)     boundedConcatMap, capacity 1; each item takes 4
 * ```
 *
 * With no stage after it, it fails with `NoDemandError`.
 *
 * @example
 * ```ts
 * withDemand((demand) => pull(readOrders, { demand }).pipe(myReconnectOperator()));
 * ```
 */
export function withDemand<T>(factory: (demand: Demand) => ObservableInput<T>): Observable<T> {
  checkType('factory', factory, 'function');
  return new Observable<T>((subscriber) => {
    const binding = bind(subscriber, undefined);
    if (!binding) throw new NoDemandError('withDemand');
    binding.watch({ name: 'withDemand', isPaced: true })?.followItems();
    subscriber.add(() => binding.release());
    return from(publishing(undefined, () => factory(binding.demand))).subscribe(subscriber);
  });
}
