/** @module rx-drain/indexeddb */
export { DuplicateIdError, StoreError, UnconfirmedAckError } from '../errors.js';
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
} from '../interfaces.js';
export { IndexedDbQueue, type IndexedDbQueueOptions, type StoredItem } from './indexeddb-queue.js';
