import type { OperatorFunction } from 'rxjs';
import { checkKeys } from '../support/checks.js';
import type { InferredHandler, ItemOf, ResultOf, Returned } from '../policies/inference.js';
import type { ConsumeOptions } from '../policies/options.js';
import { itemPlan } from '../policies/plan.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { STAGE_OPTIONS, stageOperator } from './stage-operator.js';

const CONCURRENCY = 16;

/**
 * `mergeMap` with a bound: handles up to `concurrency` items at once, 16 by default, and otherwise
 * acts as `boundedConcatMap` does. With `concurrency$` alone, it runs one at a time until that emits.
 *
 * ```text
 * source    -abc|
 * result    -----AB--(C|)     concurrency 2; each item takes 4
 * ```
 *
 * @example
 * ```ts
 * boundedMergeMap(charge, { concurrency: 8, key: (order) => order.account });
 * ```
 */
export function boundedMergeMap<T, R = never, O extends Returned = void, S extends T = T>(
  handler: InferredHandler<ItemOf<T, S>, R, O, T>,
  options: StageOptions<ItemOf<T, S>> & ConsumeOptions<ItemOf<T, S>> = {},
): OperatorFunction<S, ResultOf<R, O>> {
  checkKeys('boundedMergeMap', options, STAGE_OPTIONS);
  const { concurrency = options.concurrency$ ? 1 : CONCURRENCY } = options;
  return stageOperator(options, handler, itemPlan(handler, { ...options, concurrency }));
}
