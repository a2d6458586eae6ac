import type { ConsumerPlan } from '../engine/consumer.js';
import type { Work } from '../engine/call-interfaces.js';
import { checkType } from '../support/checks.js';
import { inBatches } from './batch.js';
import { compose } from './compose.js';
import { byKey } from './key.js';
import {
  checkConsumeOptions,
  type BatchHandler,
  type BatchOptions,
  type ConsumeOptions,
  type Handler,
} from './options.js';

export function checkWork<T>(handler: unknown, options: ConsumeOptions<T>): Work {
  checkType('handler', handler, 'function');
  checkConsumeOptions(options);
  return handler as Work;
}

export function itemPlan<T>(
  handler: Handler<T, unknown>,
  options: ConsumeOptions<T>,
): ConsumerPlan<T> {
  const work = checkWork(handler, options);
  return compose(work, options, { picker: options.key && byKey(options.key) });
}

export function batchPlan<T>(
  handler: BatchHandler<T, unknown>,
  options: BatchOptions<T>,
  capacity: number | undefined,
): ConsumerPlan<T> {
  const work = checkWork(handler, options);
  return compose(work, options, inBatches(options, capacity));
}
