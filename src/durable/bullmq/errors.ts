import { StoreError } from '../errors.js';

/** Redis begins an error's message with its code. The drivers' own errors have only their words. */
const REASONS: [RegExp, StoreError['reason']][] = [
  [/\bOOM command|^MISCONF/, 'full'],
  [/\bREADONLY /, 'read-only'],
  [/^WRONGTYPE|^CROSSSLOT|belong to the same slot/, 'incompatible'],
];

/** What the drivers say while Redis is out of reach, restarts or fails over. */
const OUTAGES = [
  /^(LOADING|UNBLOCKED|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|BUSY) /,
  /connection (is )?(closed|timeout)|socket (closed|disconnected)|timed out|isn't writeable/i,
  /sentinels are unreachable|refresh slots cache|startup nodes/,
  /max retries per request|aborted due to connection close|max number of clients/,
];

/** The error of a refused transaction has the real ones inside. */
function unwrap(error: unknown): Partial<NodeJS.ErrnoException> | undefined {
  const wrapper = error as (Error & { previousErrors?: Error[] }) | undefined;
  return wrapper?.previousErrors?.[0] ?? wrapper;
}

function messageOf(error: unknown): string {
  return unwrap(error)?.message ?? '';
}

function reasonOf(error: unknown): StoreError['reason'] {
  if (isOutage(error)) return 'disconnected';
  return REASONS.find(([pattern]) => pattern.test(messageOf(error)))?.[1] ?? 'other';
}

export function storeError(queue: string, error: unknown, reason = reasonOf(error)): StoreError {
  const cause = unwrap(error);
  // ioredis attaches the command's arguments, which may be a password or an item.
  Reflect.deleteProperty(Object(cause), 'command');
  return new StoreError(queue, reason, cause);
}

/** Whether it is trouble with the connection, which the driver mends by itself. */
export function isOutage(error: unknown): boolean {
  const isFromSocket = /^E(?!RR_)[A-Z_]+$/.test(String(unwrap(error)?.code));
  return isFromSocket || OUTAGES.some((pattern) => pattern.test(messageOf(error)));
}

/** Whether Redis is away, full or a replica for now. */
export function isPassing(error: unknown): boolean {
  return ['disconnected', 'full', 'read-only'].includes(reasonOf(error));
}

export function isRefusedLogin(error: unknown): boolean {
  return /^(WRONGPASS|NOAUTH|ERR invalid password)/.test(messageOf(error));
}

/** Whether BullMQ only tells that a job, which it did give out, will not come again. */
export function isNotice(error: unknown): boolean {
  return messageOf(error).startsWith('Failed to add repeatable job');
}

/** Whether BullMQ refused to move a job because another has moved, locked or removed it. */
export function isOvertaken(error: unknown): boolean {
  return /^(Missing (key|lock) for job|Lock mismatch|Job .* is not in the \w+ state)/.test(
    messageOf(error),
  );
}

/** Whether BullMQ refused to complete a job because of its parent or its children. */
export function isFlowFault(error: unknown): boolean {
  return /has pending dependencies|one failed child|^Missing key for parent/.test(messageOf(error));
}
