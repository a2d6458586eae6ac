import type { OperatorFunction } from 'rxjs';
import { refuse } from '../support/checks.js';
import { Consumer } from '../engine/consumer.js';
import type { ConsumeOptions, Handler, PolicyOptions } from '../engine/options.js';
import { plan } from '../engine/plans.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { stageOperator } from './stage-operator.js';

/**
 * `concatMap` with a bound: handles items one at a time, and paces `pull` or the stage before it.
 *
 * When the source completes or fails, the accepted items are drained first. Unsubscribing
 * interrupts the running item and hands it back with the queued ones.
 *
 * @example
 * ```ts
 * pull(readOrders()).pipe(
 *   takeUntil(shutdown.requested$),
 *   boundedConcatMap(save, { capacity: 8, shutdown }),
 * );
 * ```
 */
export function boundedConcatMap<T, R = never>(
  handler: Handler<T, R>,
  options: StageOptions<T> & PolicyOptions<T>,
): OperatorFunction<T, R> {
  const serial = plan(handler, options);
  const { concurrency = 1, key } = options as ConsumeOptions<T>;
  refuse(concurrency > 1 || key, 'concurrency and key are options of boundedMergeMap.');
  return stageOperator(options, Consumer<T>, serial);
}
