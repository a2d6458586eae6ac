/** @module rx-drain/postgres */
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
export {
  PostgresQueue,
  type PostgresPutOptions,
  type PostgresQueueOptions,
} from './postgres-queue.js';
export { postgresSchemaSql } from './schema.js';
export type { PostgresTransaction } from './transaction.js';
