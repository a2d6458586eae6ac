import { batchOf } from '../engine/entry.js';
import type { CallListener, CallMaker, CallHost, SlotView } from '../engine/call-interfaces.js';
import { check, checkCount, checkDuration, checkKeys, checkOptional } from '../support/checks.js';
import { ask } from '../support/user-code.js';
import { Repeater, type AttemptQueue, type Hold } from './attempt-queue.js';
import { msOf, type Wait } from './wait.js';

/** Retries with a delay that doubles each time. */
export interface RetryOptions {
  /** How many attempts an item gets, the first included. It may be `Infinity`. */
  attempts: number;
  /** The delay before the second attempt. The default is 100. */
  delayMs?: number;
  /** The longest delay. The default is 30,000, or `delayMs` if that is longer. */
  maxDelayMs?: number;
  /** The share of each delay, from 0 to 1, that may be cut at random. The default is 0. */
  jitter?: number;
  /** Says whether an error is worth another attempt. By default every error is. */
  when?: (error: unknown, attempt: number) => boolean;
  /**
   * Names the wait, in milliseconds or as the text of a `Retry-After` header, or nothing for the
   * usual one. `maxDelayMs` and `jitter` do not apply to it, and an open `breaker` waits it out too.
   */
  delay?: (error: unknown, attempt: number) => Wait;
  /**
   * The item waits without a worker, in a place of the buffer, so that later items can pass it. It
   * keeps its `key`, and goes before the queued items when it is due.
   */
  requeue?: boolean;
}

const DELAY_MS = 100;
const MAX_DELAY_MS = 30_000;

const OPTIONS = ['attempts', 'delayMs', 'maxDelayMs', 'jitter', 'when', 'delay', 'requeue'];

export function checkRetry(options: RetryOptions): void {
  checkKeys('retry', options, OPTIONS);
  const { attempts, delayMs, maxDelayMs, jitter = 0, when, delay, requeue } = options;
  if (attempts !== Infinity) checkCount('retry.attempts', attempts);
  if (delayMs !== undefined) checkDuration('retry.delayMs', delayMs);
  if (maxDelayMs !== undefined) checkDuration('retry.maxDelayMs', maxDelayMs, delayMs);
  const valid = typeof jitter === 'number' && jitter >= 0 && jitter <= 1;
  check(valid, 'retry.jitter', 'a number from 0 to 1', jitter, 'number');
  checkOptional('function', { 'retry.when': when, 'retry.delay': delay });
  checkOptional('boolean', { 'retry.requeue': requeue });
}

function usualDelay(options: RetryOptions, attempt: number): number {
  const { delayMs = DELAY_MS, maxDelayMs = Math.max(delayMs, MAX_DELAY_MS), jitter = 0 } = options;
  const full = Math.min(delayMs * 2 ** Math.min(attempt - 1, 31), maxDelayMs);
  return Math.round(full * (1 - jitter * Math.random()));
}

type Reporter = Pick<CallHost, 'report'>;

export function isWorthRetrying(
  host: Reporter,
  { when }: Partial<RetryOptions>,
  error: unknown,
  attempt: number,
): boolean {
  return Boolean(ask(host, 'retry.when', () => when?.(error, attempt) ?? true));
}

/** The wait that `retry.delay` names, if it does. */
export function namedDelay(
  host: Reporter,
  { delay }: Partial<RetryOptions>,
  error: unknown,
  attempt: number,
): number | undefined {
  return ask(host, 'retry.delay', () => msOf("retry.delay's result", delay?.(error, attempt)));
}

/** The wait after a failed attempt. */
export function delayAfter(
  host: Reporter,
  options: RetryOptions,
  error: unknown,
  attempt: number,
): number {
  return namedDelay(host, options, error, attempt) ?? usualDelay(options, attempt);
}

type OnRetry<T> = (item: T, error: unknown, attempt: number) => void;

/** Starts a failed attempt again after a delay, and passes on only the last failure. */
export class Retry<T> extends Repeater<T> {
  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    attempts: AttemptQueue<T>,
    private readonly options: RetryOptions,
    private readonly onRetry: OnRetry<T> | undefined,
    private readonly breaker: Hold | undefined,
  ) {
    super(slot, outer, makeInner, attempts);
  }

  override failed(error: unknown): void {
    const { slot, options, onRetry } = this;
    const { host } = slot;
    const attempt = slot.attempt.number;
    const goesOn = attempt < options.attempts && isWorthRetrying(host, options, error, attempt);
    if (!slot.isBusy) return;
    if (!goesOn) return this.outer.failed(error);
    const delayMs = delayAfter(host, options, error, attempt);
    for (const entry of onRetry ? batchOf(slot.entries) : []) {
      const own = slot.errorOf(entry, error);
      if (slot.isBusy) ask(host, 'onRetry', () => onRetry?.(entry.item, own, attempt));
    }
    if (!slot.isBusy) return;
    this.repeat(error, attempt + 1, options.requeue || this.breaker?.wantsFresh, delayMs);
  }
}
