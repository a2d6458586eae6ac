/** @module rx-drain/sqlite */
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
export type { SqliteDatabase } from './database.js';
export { SqliteQueue, type SqliteQueueOptions } from './sqlite-queue.js';
