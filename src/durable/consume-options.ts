import type { Work } from '../engine/call-interfaces.js';
import { BATCH_SIZE, inBatches } from '../policies/batch.js';
import type { ConsumerKind } from '../policies/compose.js';
import { byKey } from '../policies/key.js';
import { BATCH_OPTIONS, CONSUME_OPTIONS, checkGroups } from '../policies/options.js';
import { checkWork } from '../policies/plan.js';
import { windowsOf } from '../policies/rate.js';
import type { RetryOptions } from '../policies/retry.js';
import { check, checkChoice, checkCount, checkKeys, refuse } from '../support/checks.js';
import { need } from './features.js';
import type { DurableBatchOptions, DurableConsumeOptions } from './interfaces.js';
import type { Store } from './store.js';

/** AMQP's prefetch count has 16 bits. */
export const MAX_WINDOW = 65_535;
const OWN_OPTIONS = ['capacity', 'drain'];
/** The eleven waits come to about half an hour. */
const RETRY: RetryOptions = { attempts: 12, delayMs: 1_000, jitter: 0.25 };
const STORED_RETRY: RetryOptions = { ...RETRY, maxDelayMs: 1_024_000, requeue: true };

/** A call of `consume` or `consumeBatches`, checked. */
export interface ConsumePlan<T> {
  readonly work: Work;
  readonly options: DurableConsumeOptions<T>;
  /** That of the options, or the default. */
  readonly retry: RetryOptions;
  readonly kind: ConsumerKind<T>;
  readonly isBatched: boolean;
  /** Whether it promises an order among the items that it holds, so that none may leave alone. */
  readonly keepsOrder: boolean;
  /** Whether the stage retries its own handler, in place. Else a failed item leaves it, to come again. */
  readonly retriesInPlace: boolean;
  /** The most items that run at this concurrency. */
  runningAt(concurrency: number): number;
  /** The most items that the stage holds at this concurrency. */
  windowAt(concurrency: number): number;
}

export function itemPlan<T>(
  store: Store,
  handler: unknown,
  options: DurableConsumeOptions<T>,
): ConsumePlan<T> {
  checkKeys('consume', options, [...CONSUME_OPTIONS, ...OWN_OPTIONS]);
  return planOf(store, handler, options, { picker: options.key && byKey(options.key) });
}

export function batchPlan<T>(
  store: Store,
  handler: unknown,
  options: DurableBatchOptions<T>,
): ConsumePlan<T> {
  checkKeys('consumeBatches', options, [...BATCH_OPTIONS, ...OWN_OPTIONS]);
  return planOf(
    store,
    handler,
    options,
    inBatches(options, MAX_WINDOW),
    options.size ?? BATCH_SIZE,
  );
}

function planOf<T>(
  store: Store,
  handler: unknown,
  options: DurableConsumeOptions<T>,
  kind: ConsumerKind<T>,
  size?: number,
): ConsumePlan<T> {
  const { concurrency = 1, capacity, key, ordered, onCheckpoint } = options;
  const keepsOrder = Boolean(key || ordered || onCheckpoint);
  const { retry = store.features.includes('delay') && !keepsOrder ? STORED_RETRY : RETRY } =
    options;
  const work = checkWork(handler, { ...options, retry });
  checkGroups({}, options);
  checkChoice('drain', options.drain ?? 'all', ['all', 'running']);
  if (key && store.reordersReleased) need(store, 'key', 'key');
  if (retry.requeue) {
    need(store, 'delay', 'retry.requeue');
    refuse(key, "retry.requeue would let items pass one of consume's key. Give put the key.");
    refuse(onCheckpoint, 'retry.requeue would let onCheckpoint pass an item that is not finished.');
  }
  if (capacity !== undefined) checkCount('capacity', capacity, 0);
  const running = (workers: number): number => workers * (size ?? 1);
  const wanted = (workers: number): number => running(workers) + (capacity ?? running(workers));
  const name = size ? 'capacity + size × concurrency' : 'capacity + concurrency';
  check(
    wanted(concurrency) <= MAX_WINDOW,
    name,
    `at most ${MAX_WINDOW}`,
    wanted(concurrency),
    'number',
  );
  return {
    work,
    options,
    retry,
    kind: { ...kind, windows: windowsOf(options) },
    isBatched: size !== undefined,
    keepsOrder,
    retriesInPlace: !retry.requeue && (size === undefined || keepsOrder),
    runningAt: running,
    windowAt: (workers) => Math.min(wanted(workers), MAX_WINDOW),
  };
}
