import type { OperatorFunction } from 'rxjs';
import { refuse } from '../support/checks.js';
import type { ConsumeOptions, Handler, PolicyOptions } from '../policies/options.js';
import { compose } from '../policies/compose.js';
import { checkWork } from '../policies/plan.js';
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
  const work = checkWork(handler, options);
  const { concurrency = 1, concurrency$, key } = options as ConsumeOptions<T>;
  refuse(
    concurrency > 1 || concurrency$ || key,
    'concurrency and key are options of boundedMergeMap.',
  );
  return stageOperator(options, compose(work, options));
}
