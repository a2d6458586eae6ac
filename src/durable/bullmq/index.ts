/** @module rx-drain/bullmq */
export { DuplicateIdError, StoreError, UnconfirmedAckError } from '../errors.js';
export type {
  AfterJson,
  DeadLetter,
  Decoding,
  DurableBatchContext,
  DurableBatchHandler,
  DurableBatchOptions,
  DurableConsumeOptions,
  DurableContext,
  DurableHandler,
  DurablePutOptions,
  DurableQueue,
  DurableQueueOptions,
  DurableStats,
  Stored,
  StoredDeadLetter,
} from '../interfaces.js';
export { BullQueue, type BullQueueOptions } from './bull-queue.js';
