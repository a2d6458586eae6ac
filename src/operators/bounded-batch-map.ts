import type { OperatorFunction } from 'rxjs';
import { checkBufferOptions, type BatchOptions, type Handler } from '../policies/options.js';
import { batchPlan } from '../policies/plan.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { stageOperator } from './stage-operator.js';

/**
 * Handles items in batches of up to `size`. A batch starts when it is full, when its oldest item has
 * waited `lingerMs`, or at once when the source ends. It is never empty. The ledger counts items.
 *
 * @example
 * ```ts
 * boundedBatchMap(insertRows, { capacity: 1_000, size: 500, lingerMs: 50, shutdown });
 * ```
 */
export function boundedBatchMap<T, R = never>(
  handler: Handler<T[], R>,
  options: StageOptions<T> & BatchOptions<T>,
): OperatorFunction<T, R> {
  checkBufferOptions(options);
  return stageOperator(options, batchPlan(handler, options, options.capacity));
}
