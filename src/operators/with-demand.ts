import { defer, type Observable, type ObservableInput } from 'rxjs';
import { checkType } from '../support/checks.js';
import { bindDemand, publishing, type Demand } from '../engine/demand.js';
import { NoDemandError } from '../support/errors.js';

/**
 * Gives the next stage's `Demand` to sources that are subscribed late, or that you pace yourself.
 * With no stage after it, it fails with `NoDemandError`.
 *
 * @example
 * ```ts
 * withDemand((demand) => concat(pull(backlog, { demand }), pull(live, { demand })));
 * ```
 */
export function withDemand<T>(factory: (demand: Demand) => ObservableInput<T>): Observable<T> {
  checkType('factory', factory, 'function');
  return defer(() => {
    const demand = bindDemand();
    if (!demand) throw new NoDemandError();
    return publishing(undefined, () => factory(demand));
  });
}
