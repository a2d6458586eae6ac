import { check, checkCount, checkOptional, checkType, refuse } from '../support/checks.js';
import type { Label } from '../engine/entry.js';
import { checkBufferOptions } from '../policies/options.js';
import type { StageOptions } from '../shutdown/scope-of.js';

/** A queue takes the options of every stage, and these. Policies go to `consume`. */
export interface WorkQueueOptions<T> extends StageOptions<T> {
  /** How many senders may wait for room. More are refused at once. The default is 10,000. */
  maxWaiting?: number;
  /** The highest is served first, and equals in order. Not with `key`, `ordered` or `'drop-oldest'`. */
  priority?: (item: T) => number;
  /**
   * Runs when an item is offered, and returns a wrapper for its handler, for instance
   * `() => AsyncLocalStorage.snapshot()`. Not with batches.
   */
  capture?: () => (run: () => void) => unknown;
}

const POLICIES = [
  ...['concurrency', 'ordered', 'key', 'retry', 'timeoutMs', 'rate', 'deadLetter', 'breaker'],
  ...['concurrency$', 'rate$', 'paused$', 'until', 'onRetry', 'onCheckpoint'],
];

export function checkQueueOptions<T>(options: WorkQueueOptions<T>): void {
  checkBufferOptions(options);
  const { maxWaiting, priority, capture, overflow } = options;
  if (maxWaiting !== undefined) checkCount('maxWaiting', maxWaiting, 0);
  checkOptional('function', { priority, capture });
  refuse(
    priority && overflow === 'drop-oldest',
    "priority does not combine with overflow: 'drop-oldest', which could drop the most urgent item.",
  );
  for (const policy of POLICIES) {
    refuse(policy in options, `${policy} is an option of consume(), not of the queue.`);
  }
}

/** What the queue's own options add to an item's label. */
export function labeller<T>({
  priority,
  capture,
}: WorkQueueOptions<T>): ((item: T) => Label) | undefined {
  if (!priority && !capture) return undefined;
  return (item) => {
    const rank = priority ? priority(item) : 0;
    check(Number.isFinite(rank), "priority's result", 'a finite number', rank, 'number');
    const wrapper = capture?.();
    if (capture) checkType("capture's result", wrapper, 'function');
    return { priority: rank, wrapper };
  };
}
