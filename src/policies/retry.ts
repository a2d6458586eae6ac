import { check, checkCount, checkDuration, checkOptional } from '../support/checks.js';

/** Retries with a delay that doubles each time. */
export interface RetryOptions {
  /** How many attempts an item gets, the first included. */
  attempts: number;
  /** The delay before the second attempt. The default is 100. */
  delayMs?: number;
  /** The longest delay. The default is 30,000, or `delayMs` if that is longer. */
  maxDelayMs?: number;
  /** The share of each delay, from 0 to 1, that may be cut at random. The default is 0. */
  jitter?: number;
  /** Says whether an error is worth another attempt. By default every error is. */
  when?: (error: unknown, attempt: number) => boolean;
}

const DELAY_MS = 100;
const MAX_DELAY_MS = 30_000;

export function checkRetry({
  attempts,
  delayMs,
  maxDelayMs,
  jitter = 0,
  when,
}: RetryOptions): void {
  checkCount('retry.attempts', attempts);
  if (delayMs !== undefined) checkDuration('retry.delayMs', delayMs);
  if (maxDelayMs !== undefined) checkDuration('retry.maxDelayMs', maxDelayMs, delayMs);
  const valid = typeof jitter === 'number' && jitter >= 0 && jitter <= 1;
  check(valid, 'retry.jitter', 'a number from 0 to 1', jitter, 'number');
  checkOptional('function', { 'retry.when': when });
}

/** The delay after a failed attempt. */
export function retryDelay(options: RetryOptions, attempt: number): number {
  const { delayMs = DELAY_MS, maxDelayMs = Math.max(delayMs, MAX_DELAY_MS), jitter = 0 } = options;
  const full = Math.min(delayMs * 2 ** Math.min(attempt - 1, 31), maxDelayMs);
  return Math.round(full * (1 - jitter * Math.random()));
}
