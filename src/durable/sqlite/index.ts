/** @module rx-drain/sqlite */
export { StoreError, UnconfirmedAckError } from '../errors.js';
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
  ManagedQueue,
  StoredDeadLetter,
} from '../port.js';
export type { SqliteDatabase } from './database.js';
export { SqliteQueue, type SqliteDeadLetter, type SqliteQueueOptions } from './sqlite-queue.js';
