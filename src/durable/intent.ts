import type { Work } from '../engine/task.js';
import { inBatches } from '../policies/batch.js';
import type { Kind } from '../policies/compose.js';
import { byKey } from '../policies/key.js';
import type { Handler } from '../policies/options.js';
import { checkWork } from '../policies/plan.js';
import { check, checkCount, refuse } from '../support/checks.js';
import { BatchContext, ItemContext, type ContextKind } from './context.js';
import { need } from './features.js';
import type { DurableBatchOptions, DurableConsumeOptions } from './port.js';
import type { Store } from './store.js';

/** AMQP's prefetch count has 16 bits. */
const MAX_WINDOW = 65_535;
/** A store may never fill a batch: it gives out one item of each key, and a suspect alone. */
const LINGER_MS = 1_000;

/** A call of `consume` or `consumeBatches`, checked. */
export interface Intent<T> {
  readonly work: Work;
  readonly options: DurableConsumeOptions<T>;
  readonly picker: Kind<T>['picker'];
  readonly Context: ContextKind;
  /** The most items that the consumer holds at this concurrency. */
  windowAt(concurrency: number): number;
}

export function itemIntent<T>(
  store: Store,
  handler: unknown,
  options: DurableConsumeOptions<T>,
): Intent<T> {
  const work = checkWork(handler as Handler<T, unknown>, options);
  const picker = options.key && byKey(options.key);
  return { work, options, picker, Context: ItemContext, windowAt: windows(store, options, 1) };
}

export function batchIntent<T>(
  store: Store,
  handler: unknown,
  options: DurableBatchOptions<T>,
): Intent<T> {
  const work = checkWork(handler as Handler<T[], unknown>, options);
  const { size, lingerMs = LINGER_MS } = options;
  const picker = inBatches({ ...options, lingerMs }, MAX_WINDOW);
  return { work, options, picker, Context: BatchContext, windowAt: windows(store, options, size) };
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
