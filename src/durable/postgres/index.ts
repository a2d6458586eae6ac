/** @module rx-drain/postgres */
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
export {
  PostgresQueue,
  type PostgresPutOptions,
  type PostgresQueueOptions,
} from './postgres-queue.js';
export { postgresSchemaSql } from './schema.js';
export type { PostgresTransaction } from './transaction.js';
