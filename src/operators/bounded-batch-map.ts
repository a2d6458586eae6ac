import type { OperatorFunction } from 'rxjs';
import type { BatchContext } from '../engine/context.js';
import { BATCH_SIZE } from '../policies/batch.js';
import type { InferredHandler, ItemOf, ResultOf, Returned } from '../policies/inference.js';
import { checkBufferOptions, type BatchOptions } from '../policies/options.js';
import { batchPlan } from '../policies/plan.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { checkKeys } from '../support/checks.js';
import { STAGE_OPTIONS, stageOperator } from './stage-operator.js';

const OPTIONS = [...STAGE_OPTIONS, 'size', 'lingerMs'];

/**
 * Handles items in batches of up to `size`. A batch starts when it is full, when its oldest item has
 * waited `lingerMs`, or at once when the source ends. It is never empty. A stage's counts are
 * of items, not batches.
 *
 * ```text
 * source     -ab-c-----d-|
 * batches    --x----y----(z|)     size 2, lingerMs 3: x is [a, b], y is [c], z is [d]
 * ```
 *
 * @example
 * ```ts
 * boundedBatchMap(insertRows, { size: 500, lingerMs: 50 });
 * ```
 */
export function boundedBatchMap<T, R = never, O extends Returned = void, S extends T = T>(
  handler: InferredHandler<ItemOf<T, S>[], R, O, T, BatchContext>,
  options: StageOptions<ItemOf<T, S>> & BatchOptions<ItemOf<T, S>> = {},
): OperatorFunction<S, ResultOf<R, O>> {
  checkKeys('boundedBatchMap', options, OPTIONS);
  checkBufferOptions(options);
  const { capacity, size = Math.min(BATCH_SIZE, capacity ?? Infinity) } = options;
  return stageOperator(options, handler, batchPlan(handler, { ...options, size }, capacity), size);
}
