import { StoreError } from '../errors.js';

/** Redis begins an error's message with its code. The drivers' own errors have only their words. */
const REASONS: [RegExp, StoreError['reason']][] = [
  [/\bOOM command|^MISCONF/, 'full'],
  [/\bREADONLY /, 'read-only'],
  [/^WRONGTYPE|^CROSSSLOT/, 'incompatible'],
  [/^Connection is closed|max retries per request|isn't writeable/, 'disconnected'],
];

/** What the drivers say while Redis is out of reach, restarts or fails over. */
const OUTAGES = [
  /^(LOADING|UNBLOCKED|TRYAGAIN|CLUSTERDOWN) /,
  /connection (is )?(closed|timeout)|socket (closed|disconnected)|timed out|isn't writeable/i,
  /sentinels are unreachable|refresh slots cache|startup nodes/,
];

function messageOf(error: unknown): string {
  return (error as Partial<Error> | undefined)?.message ?? '';
}

export function storeError(queue: string, error: unknown): StoreError {
  const reason = REASONS.find(([pattern]) => pattern.test(messageOf(error)))?.[1] ?? 'other';
  return new StoreError(queue, reason, error);
}

/** Whether it is trouble with the connection, which the driver mends by itself. */
export function isOutage(error: unknown): boolean {
  const isFromSocket = /^E[A-Z_]+$/.test(String((error as NodeJS.ErrnoException).code));
  return isFromSocket || OUTAGES.some((pattern) => pattern.test(messageOf(error)));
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
