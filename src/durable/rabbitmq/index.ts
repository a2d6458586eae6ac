/** @module rx-drain/rabbitmq */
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
export type { RabbitConnection } from './channel.js';
export { RabbitQueue } from './rabbit-queue.js';
