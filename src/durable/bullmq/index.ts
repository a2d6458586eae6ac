/** @module rx-drain/bullmq */
export { DuplicateIdError, ItemTooLargeError, StoreError, UnconfirmedAckError } from '../errors.js';
export type {
  DeadLetter,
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
  StoredDeadLetter,
} from '../port.js';
export { BullQueue, type BullQueueOptions } from './bull-queue.js';
