import { DrainAbortedError, partsOf } from '../support/errors.js';
import { causesOf } from '../support/printable.js';

/** An accepted item that was not finished, and how far it got. */
export type Abandoned<T> = { item: T } & (
  | {
      /**
       * `'queued'`: never started, so safe to redo. `'interrupted'`: started, then stopped.
       * `'running'`: its promise or claim had not settled, so its effect may still come.
       */
      state: 'queued' | 'interrupted' | 'running';
    }
  | {
      /** Finished, but the results were never passed on. A batch's are on its first item. */
      state: 'undelivered';
      results: unknown[];
    }
  | {
      /** Its error ended the stream. It counts as failed. */
      state: 'failed';
      error: unknown;
    }
);

/** Gives the items of one hand-back, as they stand. */
type ItemsGetter = () => Abandoned<unknown>[];

/** An error object that is thrown again and again must not collect items for ever. */
const KEPT = 1_000;

const byError = new WeakMap<object, ItemsGetter[]>();
/** A thrown string cannot be held weakly, so only the latest such error is remembered. */
let latest: { error: unknown; readers: ItemsGetter[] } | undefined;

function readersOf(error: unknown): ItemsGetter[] | undefined {
  if (Object(error) === error) return byError.get(error as object);
  return latest && Object.is(latest.error, error) ? latest.readers : undefined;
}

/** Lets `abandonedItems` find a hand-back by its reason, and by the error that led to that. */
export function fileUnder(error: unknown, read: ItemsGetter): void {
  const readers = readersOf(error) ?? [];
  if (readers.push(read) > KEPT) readers.shift();
  if (Object(error) === error) byError.set(error as object, readers);
  else latest = { error, readers };
  const isConsequence = error instanceof DrainAbortedError && error.reason !== undefined;
  if (isConsequence) fileUnder(error.reason, read);
}

/**
 * The items that the stages of a stream handed back as it failed with this error, or with one of
 * its causes. The error may be a handler's own. An `onAbandon` gets the same items.
 *
 * If one error object ends many streams, the latest 1,000 hand-backs are kept. Of errors that are
 * not objects, only the latest is remembered.
 *
 * @example
 * ```ts
 * saved$.subscribe({ error: (error) => keepForLater(abandonedItems(error)) });
 * ```
 */
export function abandonedItems<T = unknown>(error: unknown): Abandoned<T>[] {
  const errors = causesOf(error).flatMap((cause) => [cause, ...partsOf(cause)]);
  const readers = new Set(errors.flatMap((each) => readersOf(each) ?? []));
  return [...readers].flatMap((read) => read()) as Abandoned<T>[];
}
