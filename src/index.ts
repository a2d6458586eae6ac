/** @module rx-drain */
export type { Claim } from './policies/claim.js';
export type { Demand } from './engine/demand.js';
export {
  DrainAbortedError,
  DrainTimeoutError,
  HandlerTimeoutError,
  ItemDroppedError,
  ItemTooLargeError,
  NoDemandError,
  QueueClosedError,
  QueueFullError,
  UntrackedItemError,
} from './support/errors.js';
export { abandonedItems, type Abandoned } from './engine/abandoned.js';
export type { BatchContext, HandlerContext } from './engine/context.js';
export type { Job } from './policies/job.js';
export type { ItemCounts } from './engine/supervisor.js';
export type { Counts } from './engine/ledger.js';
export type {
  BatchHandler,
  BatchOptions,
  ConsumeOptions,
  Handler,
  PolicyOptions,
} from './policies/options.js';
export type { BreakerOptions } from './policies/breaker.js';
export { RateLimit } from './policies/rate.js';
export type { RateOptions } from './policies/rate-window.js';
export type { RetryOptions } from './policies/retry.js';
export { acknowledge } from './operators/acknowledge.js';
export { boundedBatchMap } from './operators/bounded-batch-map.js';
export { boundedBuffer } from './operators/bounded-buffer.js';
export { boundedConcatMap } from './operators/bounded-concat-map.js';
export { boundedMergeMap } from './operators/bounded-merge-map.js';
export { broadcast } from './operators/broadcast.js';
export { drainTimeout } from './operators/drain-timeout.js';
export { pull, type Pullable, type PullOptions } from './operators/pull.js';
export { shield } from './operators/shield.js';
export { withAck, type AckOptions } from './operators/with-ack.js';
export { withDemand } from './operators/with-demand.js';
export type { Warning } from './support/warning.js';
export type { WorkQueueOptions } from './queue/options.js';
export type { Permit } from './queue/permit.js';
export type { Producer, Sender } from './queue/sender.js';
export { toAsyncIterable } from './queue/to-async-iterable.js';
export type { QueueStats } from './queue/stats.js';
export type { WaitOptions } from './queue/waiting.js';
export { WorkQueue } from './queue/work-queue.js';
export { formatReport } from './shutdown/format-report.js';
export type { Logger, TextLogger } from './shutdown/log.js';
export type { Phase } from './shutdown/phases.js';
export type { ItemReport, Problem, ShutdownReport, StageReport } from './shutdown/report.js';
export type { StageOptions } from './shutdown/scope-of.js';
export type { ShutdownState } from './shutdown/sequence.js';
export { Shutdown, type ShutdownOptions, type SpawnOptions } from './shutdown/shutdown.js';
export type { ShutdownSnapshot, StageSnapshot } from './shutdown/snapshot.js';
export type { TaskOutcome } from './shutdown/task.js';
