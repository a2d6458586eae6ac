import { Observable, Subscription, type OperatorFunction, type Subscriber } from 'rxjs';
import type { Consumer, ConsumerPlan } from '../engine/consumer.js';
import { DrainAbortedError, isDrainError, overtaking } from '../support/errors.js';
import { feed } from '../engine/feed.js';
import { checkBufferOptions } from '../engine/options.js';
import { Stage } from '../engine/stage.js';
import { unsubscribeWith } from '../engine/unsubscription.js';
import { optionalScopeOf, type StageOptions } from '../shutdown/scope-of.js';

/** Gives each subscription a stage of its own, with the source as its intake and one consumer. */
export function stageOperator<T, R>(
  options: StageOptions<T>,
  Kind: typeof Consumer<T>,
  plan: ConsumerPlan<T>,
): OperatorFunction<T, R> {
  checkBufferOptions(options);
  const scope = optionalScopeOf(options.shutdown);
  return (source) =>
    new Observable<R>((subscriber) => {
      const stage = new Stage(options, scope);
      const consumer = new Kind(stage, subscriber as Subscriber<unknown>, {
        ...plan,
        ownsStage: true,
      });
      const subscription = new Subscription();
      stage.intake = { stop: (error) => stopSource(stage, subscription, error) };
      // A late stage starts nothing, but still subscribes: a gated source then simply completes.
      const isLate = scope?.adopt(stage) === false;
      if (isLate) stage.holds++;
      stage.demand.subscribing = isLate;
      subscriber.add(() => consumer.unsubscribe());
      feed(stage, source, {
        subscription,
        measure: (item) => stage.measure(item),
        end: (failure) => stage.close(failure),
      });
      if (isLate) stage.abort(new DrainAbortedError('the shutdown is past its consumers'));
    });
}

function stopSource<T>(stage: Stage<T>, source: Subscription, error: unknown): void {
  if (isDrainError(error)) return unsubscribeWith(error, source);
  const reason = new DrainAbortedError('a later stage failed');
  unsubscribeWith(reason, source);
  // An earlier stage that was draining a failed source has left that error here.
  if ('cause' in reason) stage.failure = { error: overtaking(error, reason.cause) };
}
