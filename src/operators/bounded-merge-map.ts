import type { OperatorFunction } from 'rxjs';
import { checkCount } from '../support/checks.js';
import type { ConsumeOptions, Handler } from '../policies/options.js';
import { itemPlan } from '../policies/plan.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { stageOperator } from './stage-operator.js';

/**
 * `mergeMap` with a bound: handles up to `concurrency` items at once, and otherwise acts as
 * `boundedConcatMap` does.
 *
 * @example
 * ```ts
 * boundedMergeMap(charge, { capacity: 64, concurrency: 8, key: (order) => order.account, shutdown });
 * ```
 */
export function boundedMergeMap<T, R = never>(
  handler: Handler<T, R>,
  options: StageOptions<T> & ConsumeOptions<T> & { concurrency: number },
): OperatorFunction<T, R> {
  const plan = itemPlan(handler, options);
  checkCount('concurrency', options.concurrency);
  return stageOperator(options, plan);
}
