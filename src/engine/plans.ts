import { checkType } from '../support/checks.js';
import type { ConsumerPlan } from './consumer.js';
import {
  checkConsumeOptions,
  type BatchOptions,
  type ConsumeOptions,
  type Handler,
} from './options.js';
import { inBatches } from '../policies/batches.js';
import { byKey } from '../policies/keys.js';
import type { Work } from './slot.js';

/** Checks a handler and its options. It knows no picker, so a bundle that needs none has none. */
export function plan<T, I>(
  handler: Handler<I, unknown>,
  options: ConsumeOptions<T>,
): ConsumerPlan<T> {
  checkType('handler', handler, 'function');
  checkConsumeOptions(options);
  return { handler: handler as Work, options };
}

export function itemPlan<T>(
  handler: Handler<T, unknown>,
  options: ConsumeOptions<T>,
): ConsumerPlan<T> {
  return { ...plan(handler, options), picker: options.key && byKey(options.key) };
}

export function batchPlan<T>(
  handler: Handler<T[], unknown>,
  options: BatchOptions<T>,
  capacity: number,
): ConsumerPlan<T> {
  return { ...plan(handler, options), picker: inBatches(options, capacity) };
}
