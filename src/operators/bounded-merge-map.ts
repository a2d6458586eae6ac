import type { Observable, OperatorFunction } from 'rxjs';
import { checkCount } from '../support/checks.js';
import type { InferredHandler, ItemOf, ResultOf, Returned } from '../policies/inference.js';
import type { ConsumeOptions } from '../policies/options.js';
import { itemPlan } from '../policies/plan.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { stageOperator } from './stage-operator.js';

// Where neither is given, the compiler names the last.
type Concurrency = { concurrency$: Observable<number> } | { concurrency: number };

/**
 * `mergeMap` with a bound: handles up to `concurrency` items at once, and otherwise acts as
 * `boundedConcatMap` does. With `concurrency$` alone, it runs one at a time until that emits.
 *
 * ```text
 * source    -abc|
 * result    -----AB--(C|)     concurrency 2; each item takes 4
 * ```
 *
 * @example
 * ```ts
 * boundedMergeMap(charge, { capacity: 64, concurrency: 8, key: (order) => order.account, shutdown });
 * ```
 */
export function boundedMergeMap<T, R = never, O extends Returned = never, S extends T = T>(
  handler: InferredHandler<ItemOf<T, S>, R, O, T>,
  options: StageOptions<ItemOf<T, S>> & ConsumeOptions<ItemOf<T, S>> & Concurrency,
): OperatorFunction<S, ResultOf<R, O>> {
  const plan = itemPlan(handler, options);
  if (!options.concurrency$) checkCount('concurrency', options.concurrency as number);
  return stageOperator(options, plan);
}
