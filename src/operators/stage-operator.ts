import { Observable, type Observer, type OperatorFunction, type Subscriber } from 'rxjs';
import { Consumer, type ConsumerPlan } from '../engine/consumer.js';
import { Inlet } from '../engine/inlet.js';
import { downstreamOf } from '../engine/stage-subscriber.js';
import type { Supervisor } from '../engine/supervisor.js';
import { capacityFor, openStage } from '../policies/open-stage.js';
import {
  BUFFER_OPTIONS,
  CONSUME_OPTIONS,
  checkBufferOptions,
  checkGroups,
  type ConsumeOptions,
} from '../policies/options.js';
import { returnQueued } from '../policies/return-queued.js';
import { optionalScopeOf, type StageOptions } from '../shutdown/scope-of.js';
import { checkObservable } from '../support/checks.js';
import { DrainAbortedError } from '../support/errors.js';

export const STAGE_OPTIONS = [...BUFFER_OPTIONS, ...CONSUME_OPTIONS];

const NO_TAKER =
  "drain: 'running' needs onAbandon, onCheckpoint, withAck or a durable queue, to take the items that do not start.";

/**
 * Gives each subscription a stage of its own, with the source as its intake and one consumer.
 *
 * @param handler - A stage without a name takes that of this, so that reports can tell stages apart.
 * @param size - That of a batch.
 */
export function stageOperator<T, R>(
  options: StageOptions<T>,
  handler: object | undefined,
  plan: ConsumerPlan<T>,
  size?: number,
): OperatorFunction<T, R> {
  checkBufferOptions(options);
  checkGroups(options, options as ConsumeOptions<T>);
  const scope = optionalScopeOf(options.shutdown);
  const { capacity = capacityFor(plan.concurrency, size) } = options;
  return (source) => {
    checkObservable("A stage's source", source);
    return new Observable<R>((subscriber: Subscriber<R>) => {
      const stage = openStage(options, capacity, {
        defaultName: (handler as { name?: string })?.name,
      });
      const consumer = new Consumer(stage, subscriber as Observer<unknown>, plan, true);
      subscriber.add(consumer);
      const supervisor = scope ?? downstreamOf(subscriber)?.supervisor;
      runStage(consumer, source, supervisor, options.drain, subscriber);
    });
  };
}

function drainRunning<T>(consumer: Consumer<T>): void {
  const { stage } = consumer;
  consumer.onDeadline(() => {
    // The gate may hear of the stop only after this, and the room must not draw more items.
    stage.stopServing();
    consumer.onStop(stage.after(0, () => stage.resumeServing()));
    returnQueued(stage);
  });
}

/** Starts a stage whose one consumer is yet to begin, and fills it from `source`. */
export function runStage<T>(
  consumer: Consumer<T>,
  source: Observable<T>,
  supervisor: Supervisor | undefined,
  drain: StageOptions<T>['drain'],
  subscriber?: object,
): void {
  const { stage } = consumer;
  const inlet = new Inlet(stage, (failure) => stage.close(failure), subscriber);
  stage.fillFrom(inlet);
  if (drain === 'running') drainRunning(consumer);
  if (supervisor) stage.supervise(supervisor);
  // A late stage starts nothing, but still subscribes: a gated source then simply completes.
  const isLate = supervisor?.isPastConsumers;
  if (isLate) stage.halt();
  stage.stopServing();
  consumer.begin();
  inlet.subscribe(source);
  if (isLate) stage.abort(new DrainAbortedError('the shutdown is past its consumers'));
  // Whether the items have a source that takes them back shows only now.
  if (drain === 'running' && !stage.hasOnAbandon && !stage.demand.ackSources)
    stage.abort(new TypeError(NO_TAKER));
  stage.resumeServing();
}
