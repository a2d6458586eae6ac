import type { OperatorFunction } from 'rxjs';
import { checkKeys, refuse } from '../support/checks.js';
import type { InferredHandler, ItemOf, ResultOf, Returned } from '../policies/inference.js';
import type { ConsumeOptions, PolicyOptions } from '../policies/options.js';
import { compose } from '../policies/compose.js';
import { checkWork } from '../policies/plan.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { STAGE_OPTIONS, stageOperator } from './stage-operator.js';

/**
 * `concatMap` with a bound: handles items one at a time, and paces `pull` or the stage before it.
 *
 * ```text
 * source    -a-b-c|
 * result    -----A---B---(C|)     each item takes 4
 * ```
 *
 * When the source completes or fails, the accepted items are drained first. Unsubscribing
 * interrupts the running item and hands it back with the queued ones.
 *
 * If one item turns into many on its way here, all are admitted, up to 100,000 over the capacity. A
 * source that cannot wait, merged with a paced one, has room for `capacity` more. An item on which
 * an operator between two stages throws is in the report and in `abandonedItems`, but goes to no
 * `onAbandon`. A chain has at most 256 stages, since each takes some of the call stack.
 *
 * @example
 * ```ts
 * pull(readOrders).pipe(
 *   takeUntil(shutdown.requested$),
 *   boundedConcatMap(save),
 * );
 * ```
 */
export function boundedConcatMap<T, R = never, O extends Returned = void, S extends T = T>(
  handler: InferredHandler<ItemOf<T, S>, R, O, T>,
  options: StageOptions<ItemOf<T, S>> & PolicyOptions<ItemOf<T, S>> = {},
): OperatorFunction<S, ResultOf<R, O>> {
  checkKeys('boundedConcatMap', options, STAGE_OPTIONS);
  const work = checkWork(handler, options);
  const { concurrency = 1, concurrency$, key } = options as ConsumeOptions<S>;
  refuse(
    concurrency > 1 || concurrency$ || key,
    'concurrency and key are options of boundedMergeMap.',
  );
  return stageOperator(options, handler, compose(work, options));
}
