import { Observable, type MonoTypeOperatorFunction } from 'rxjs';
import { StageSubscriber, passingOn, tellEnd } from '../engine/stage-subscriber.js';
import { checkType } from '../support/checks.js';
import { DrainAbortedError } from '../support/errors.js';
import { guard } from '../support/user-code.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';

/**
 * A critical section: once subscribed, the source runs to its end though it is unsubscribed, and
 * the shutdown waits for it, up to half of `cleanupMs` past the deadline.
 *
 * ```text
 * source        --a---b---|
 * subscriber    ^---!
 * result        --a-          the source still runs to its end
 * ```
 *
 * Once the shutdown is past its consumers, it does not start, and fails with `DrainAbortedError`.
 * An error that comes after the subscriber has left goes to the report.
 *
 * An aborted stage still hands the item back as `'interrupted'`; return `lastValueFrom` of the
 * shielded work to have it counted as completed. A `pull` in that work needs its own stage there.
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
      // It is not added to the subscriber, so it outlives that.
      const stageSubscriber: StageSubscriber<T> = new StageSubscriber(
        {
          ...passingOn(subscriber),
          end(failure) {
            if (failure && subscriber.closed) {
              scope.addProblem({ kind: 'shield', name, state: 'failed', error: failure.error });
            } else guard(() => tellEnd(subscriber, failure));
            stageSubscriber.unsubscribe();
            scope.leave(member);
          },
        },
        subscriber,
      );
      stageSubscriber.observe(source);
    });
}
