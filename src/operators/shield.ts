import { Observable, type MonoTypeOperatorFunction } from 'rxjs';
import { checkType } from '../support/checks.js';
import { DrainAbortedError } from '../support/errors.js';
import { guard } from '../support/user-code.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';

/**
 * A critical section: once subscribed, the source runs to its end though it is unsubscribed, and
 * the shutdown waits for it, up to half of `cleanupMs` past the deadline.
 *
 * Once the shutdown is past its consumers, it does not start, and fails with `DrainAbortedError`.
 * An error that comes after the subscriber has left goes to the report.
 *
 * @example
 * ```ts
 * concat(debit(transfer), credit(transfer)).pipe(shield(shutdown, 'transfer'));
 * ```
 */
export function shield<T>(shutdown: Shutdown, name: string): MonoTypeOperatorFunction<T> {
  const scope = scopeOf(shutdown);
  checkType('name', name, 'string');
  return (source) =>
    new Observable<T>((subscriber) => {
      if (scope.sequence.isOver('consumers')) {
        throw new DrainAbortedError('the shutdown is past its consumers');
      }
      const member = scope.waitFor('shield', name);
      source.subscribe({
        next: (value) => subscriber.next(value),
        error: (error: unknown) => {
          if (subscriber.closed) scope.addProblem({ kind: 'shield', name, state: 'failed', error });
          else guard(() => subscriber.error(error));
          scope.leave(member);
        },
        complete: () => {
          guard(() => subscriber.complete());
          scope.leave(member);
        },
      });
    });
}
