import type { OperatorFunction } from 'rxjs';
import { checkKeys, refuse } from '../support/checks.js';
import type { ItemOf } from '../policies/inference.js';
import { jobPlan, type Job } from '../policies/job.js';
import {
  checkConsumeOptions,
  type ConsumeOptions,
  type PolicyOptions,
} from '../policies/options.js';
import type { StageOptions } from '../shutdown/scope-of.js';
import { STAGE_OPTIONS, stageOperator } from './stage-operator.js';

/**
 * The bound alone, for use with stock operators: emits a `Job` for each item, and never has more
 * than `concurrency` (by default 1) unsettled.
 *
 * ```text
 * source    -abc|
 * jobs      -a---b---c---|     each job is settled after 4
 * ```
 *
 * Settle each job with `run`, `done` or `fail`. `retry` and `timeoutMs` apply to `job.run`. A job
 * cannot be a later stage's item, and cannot be taken back, so `retry.requeue` and `breaker` are
 * refused.
 *
 * @example
 * ```ts
 * pull(readOrders).pipe(
 *   takeUntil(shutdown$),
 *   boundedBuffer({ onAbandon }),
 *   concatMap((job) => job.run(save)),
 *   drainTimeout(shutdown$, 5_000),
 * );
 * ```
 */
export function boundedBuffer<T, S extends T = T>(
  options: StageOptions<ItemOf<T, S>> &
    PolicyOptions<ItemOf<T, S>> &
    Pick<ConsumeOptions<T>, 'concurrency' | 'concurrency$'> = {},
): OperatorFunction<S, Job<S>> {
  checkKeys('boundedBuffer', options, STAGE_OPTIONS);
  checkConsumeOptions(options);
  const { key, ordered } = options as ConsumeOptions<S>;
  refuse(key ?? ordered, 'key and ordered are options of boundedMergeMap.');
  refuse(
    options.breaker ?? options.retry?.requeue,
    'breaker and retry.requeue are options of boundedMergeMap: a job that is out keeps its turn.',
  );
  return stageOperator(options, undefined, jobPlan(options));
}
