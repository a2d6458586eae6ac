import type { Work } from '../engine/task.js';
import { BATCH_SIZE, inBatches } from '../policies/batch.js';
import type { Kind } from '../policies/compose.js';
import { byKey } from '../policies/key.js';
import { BATCH_OPTIONS, CONSUME_OPTIONS, type Handler } from '../policies/options.js';
import { checkWork } from '../policies/plan.js';
import type { RetryOptions } from '../policies/retry.js';
import { check, checkChoice, checkCount, checkKeys, refuse } from '../support/checks.js';
import { BatchContext, ItemContext, type ContextKind } from './context.js';
import { need } from './features.js';
import type { DurableBatchOptions, DurableConsumeOptions } from './port.js';
import type { Store } from './store.js';

/** AMQP's prefetch count has 16 bits. */
const MAX_WINDOW = 65_535;
const OWN_OPTIONS = ['capacity', 'drain'];
/** The eleven waits come to about half an hour. */
const RETRY: RetryOptions = { attempts: 12, delayMs: 1_000, jitter: 0.25 };
const STORED_RETRY: RetryOptions = { ...RETRY, maxDelayMs: 1_024_000, requeue: true };

/** A call of `consume` or `consumeBatches`, checked. */
export interface Intent<T> {
  readonly work: Work;
  readonly options: DurableConsumeOptions<T>;
  /** Whether its `retry` is the default, so that nobody has arranged to hear of failures. */
  readonly retriesByDefault: boolean;
  readonly picker: Kind<T>['picker'];
  readonly Context: ContextKind;
  /** The most items that the consumer holds at this concurrency. */
  windowAt(concurrency: number): number;
}

export function itemIntent<T>(
  store: Store,
  handler: unknown,
  given: DurableConsumeOptions<T>,
): Intent<T> {
  checkKeys('consume', given, [...CONSUME_OPTIONS, ...OWN_OPTIONS]);
  const intent = intentOf(store, handler, given, 1);
  return { ...intent, picker: given.key && byKey(given.key), Context: ItemContext };
}

export function batchIntent<T>(
  store: Store,
  handler: unknown,
  given: DurableBatchOptions<T>,
): Intent<T> {
  checkKeys('consumeBatches', given, [...BATCH_OPTIONS, ...OWN_OPTIONS]);
  const picker = inBatches(given, MAX_WINDOW);
  const intent = intentOf(store, handler, given, given.size ?? BATCH_SIZE);
  return { ...intent, picker, Context: BatchContext };
}

function intentOf<T>(
  store: Store,
  handler: unknown,
  given: DurableConsumeOptions<T>,
  size: number,
): Omit<Intent<T>, 'picker' | 'Context'> {
  const keepsOrder = given.key || given.ordered || given.onCheckpoint;
  const canStore = store.features.includes('delay') && !keepsOrder;
  const options = { ...given, retry: given.retry ?? (canStore ? STORED_RETRY : RETRY) };
  checkChoice('drain', given.drain ?? 'all', ['all', 'running']);
  return {
    work: checkWork(handler as Handler<T, unknown>, options),
    options,
    retriesByDefault: given.retry === undefined,
    windowAt: windows(store, options, size),
  };
}

/** Checks what only a durable consumer asks of its options. */
function windows<T>(
  store: Store,
  { concurrency = 1, capacity, retry, key, onCheckpoint }: DurableConsumeOptions<T>,
  size: number,
): (concurrency: number) => number {
  if (retry?.requeue) {
    need(store, 'delay', 'retry.requeue');
    refuse(key, "retry.requeue would let items pass one of consume's key. Give put the key.");
    refuse(onCheckpoint, 'retry.requeue would let onCheckpoint pass an item that is not finished.');
  }
  if (capacity !== undefined) checkCount('capacity', capacity, 0);
  const wanted = (workers: number): number => workers * size + (capacity ?? workers * size);
  const window = wanted(concurrency);
  const name = size > 1 ? 'capacity + size × concurrency' : 'capacity + concurrency';
  check(window <= MAX_WINDOW, name, `at most ${MAX_WINDOW}`, window, 'number');
  return (workers) => Math.min(wanted(workers), MAX_WINDOW);
}
