import {
  check,
  checkCount,
  checkKeys,
  checkOptional,
  checkType,
  refuse,
} from '../support/checks.js';
import type { Label } from '../engine/entry.js';
import { BUFFER_OPTIONS, CONSUME_OPTIONS, checkBufferOptions } from '../policies/options.js';
import type { StageOptions } from '../shutdown/scope-of.js';

/** A queue takes the options of every stage, and these. Policies go to `consume`. */
export interface WorkQueueOptions<T> extends StageOptions<T> {
  /**
   * How many senders may wait for room. More are refused at once. The default is 10,000. Under
   * `group`, as many more may wait that are each the first of their group.
   */
  maxWaiting?: number;
  /** The highest is served first, and equals in order. Not with `key`, `ordered` or `'drop-oldest'`. */
  priority?: (item: T) => number;
  /**
   * Runs when an item is offered, and returns a wrapper for its handler, for instance `() =>
   * AsyncLocalStorage.snapshot()`. Not with batches. Without it, a handler runs in the async
   * context in which its consumer was subscribed. It does nothing for `take` and `for await`.
   */
  capture?: () => (run: () => void) => unknown;
}

const OPTIONS = [...BUFFER_OPTIONS, 'maxWaiting', 'priority', 'capture'];

/** @param more - The names of further options, which the caller checks. */
export function checkQueueOptions<T>(options: WorkQueueOptions<T>, more: string[] = []): void {
  for (const policy of CONSUME_OPTIONS) {
    refuse(policy in Object(options), `${policy} is an option of consume(), not of the queue.`);
  }
  checkKeys('WorkQueue', options, [...OPTIONS, ...more]);
  checkBufferOptions(options);
  const { maxWaiting, priority, capture, overflow } = options;
  if (maxWaiting !== undefined) checkCount('maxWaiting', maxWaiting, 0);
  checkOptional('function', { priority, capture });
  refuse(
    priority && overflow === 'drop-oldest',
    "priority does not combine with overflow: 'drop-oldest', which could drop the most urgent item.",
  );
}

export function checkConsumeKeys(method: string, options: object, known: string[]): void {
  for (const option of OPTIONS) {
    refuse(option in Object(options), `${option} is an option of the queue, not of ${method}().`);
  }
  checkKeys(method, options, known);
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
