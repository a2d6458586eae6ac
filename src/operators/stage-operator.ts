import { Observable, type Observer, type OperatorFunction, type Subscriber } from 'rxjs';
import { Consumer, type ConsumerPlan } from '../engine/consumer.js';
import { Inlet } from '../engine/inlet.js';
import type { Stage } from '../engine/stage.js';
import { openStage } from '../policies/bound.js';
import { checkBufferOptions } from '../policies/options.js';
import { optionalScopeOf, type StageOptions } from '../shutdown/scope-of.js';
import { DrainAbortedError } from '../support/errors.js';

/** Gives each subscription a stage of its own, with the source as its intake and one consumer. */
export function stageOperator<T, R>(
  options: StageOptions<T>,
  plan: ConsumerPlan<T>,
): OperatorFunction<T, R> {
  checkBufferOptions(options);
  const scope = optionalScopeOf(options.shutdown);
  return (source) =>
    new Observable<R>((subscriber: Subscriber<R>) => {
      const stage = openStage(options, scope);
      const consumer = new Consumer(stage, subscriber as Observer<unknown>, plan, true);
      subscriber.add(consumer);
      runStage(stage, consumer, source, subscriber);
    });
}

/** Starts a stage whose one consumer is yet to begin, and fills it from `source`. */
export function runStage<T>(
  stage: Stage<T>,
  consumer: { begin(): void },
  source: Observable<T>,
  subscriber?: object,
): void {
  const inlet = new Inlet(stage, (failure) => stage.close(failure), subscriber);
  stage.fillFrom(inlet);
  // A late stage starts nothing, but still subscribes: a gated source then simply completes.
  const isLate = stage.supervisor?.adopt(stage) === false;
  if (isLate) stage.halt();
  stage.stopServing();
  consumer.begin();
  inlet.subscribe(source);
  if (isLate) stage.abort(new DrainAbortedError('the shutdown is past its consumers'));
  stage.resumeServing();
}
