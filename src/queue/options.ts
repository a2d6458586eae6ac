import { check, checkCount, checkOptional, checkType, refuse } from '../support/checks.js';
import type { Entry } from '../engine/ledger.js';
import { checkBufferOptions } from '../engine/options.js';
import type { Stage } from '../engine/stage.js';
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

export function checkQueueOptions<T>(options: WorkQueueOptions<T>): void {
  checkBufferOptions(options);
  const { maxWaiting, priority, capture, overflow } = options;
  if (maxWaiting !== undefined) checkCount('maxWaiting', maxWaiting, 0);
  checkOptional('function', { priority, capture });
  refuse(
    priority && overflow === 'drop-oldest',
    "priority does not combine with overflow: 'drop-oldest', which could drop the most urgent item.",
  );
  for (const policy of [
    'concurrency',
    'ordered',
    'key',
    'retry',
    'timeoutMs',
    'rate',
    'deadLetter',
  ]) {
    refuse(policy in options, `${policy} is an option of consume(), not of the queue.`);
  }
}

/** Makes items' entries, with what the queue's own options add to them. */
export function entryMaker<T>(
  stage: Stage<T>,
  { priority, capture }: WorkQueueOptions<T>,
): (item: T) => Entry<T> {
  if (!priority && !capture) return (item) => stage.measure(item);
  return (item) => {
    const entry = stage.measure(item);
    if (priority) {
      const rank = (entry.priority = priority(item));
      check(Number.isFinite(rank), "priority's result", 'a finite number', rank, 'number');
    }
    if (capture) {
      entry.wrapper = capture();
      checkType("capture's result", entry.wrapper, 'function');
    }
    return entry;
  };
}
