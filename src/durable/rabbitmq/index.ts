/** @module rx-drain/rabbitmq */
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
export type { RabbitConnection } from './link.js';
export { RabbitQueue } from './rabbit-queue.js';
