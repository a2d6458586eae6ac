/** An error, boxed, since anything can be thrown. */
export interface Failure {
  error: unknown;
}

/** A drain did not end in time. Without a `shutdown`, a source's earlier error is its `cause`. */
export class DrainTimeoutError extends Error {
  override readonly name = 'DrainTimeoutError';
  readonly code = 'DRAIN_TIMEOUT';

  constructor(readonly limitMs: number) {
    super(`The drain did not end within ${limitMs} ms. Allow more time, or lower the capacity.`);
  }
}

/** Work was stopped before it had drained: forced, aborted or unsubscribed. */
export class DrainAbortedError extends Error {
  override readonly name = 'DrainAbortedError';
  readonly code = 'DRAIN_ABORTED';

  constructor(
    why: string,
    /** What was given to `force` or `abort`, or the error of a later stage. */
    readonly reason?: unknown,
  ) {
    super(`The work was aborted: ${why}. Take unfinished items from abandonedItems(error).`);
  }
}

/** An end that the user has asked for, so what it hands back is no trouble for the report. */
export class PlannedEnd extends DrainAbortedError {
  /** @param needsTaker - It is trouble after all, unless someone takes the items. */
  constructor(
    why: string,
    readonly needsTaker: boolean,
    reason?: unknown,
  ) {
    super(why, reason);
  }
}

export function isPlanned(reason: unknown): reason is PlannedEnd {
  return reason instanceof PlannedEnd;
}

export function isDrainError(error: unknown): error is Error {
  return error instanceof DrainTimeoutError || error instanceof DrainAbortedError;
}

/** Without a report to keep it in, a source's error travels with the one that overtakes it. */
export function withSuppressed(error: unknown, sourceError: unknown): unknown {
  if (error === sourceError) return error;
  const message = 'A handler failed while a failed source was being drained.';
  return new AggregateError([error, sourceError], message, { cause: sourceError });
}

/** The errors of an `AggregateError`. A value that cannot be read, such as a revoked proxy, has none. */
export function partsOf(error: unknown): unknown[] {
  try {
    return error instanceof AggregateError ? [...(error.errors as unknown[])] : [];
  } catch {
    return [];
  }
}

/** One attempt of a handler took longer than its `timeoutMs`. */
export class HandlerTimeoutError extends Error {
  override readonly name = 'HandlerTimeoutError';
  readonly code = 'HANDLER_TIMEOUT';

  constructor(
    stage: string,
    readonly timeoutMs: number,
  ) {
    super(`A handler of "${stage}" took over ${timeoutMs} ms. Raise timeoutMs, or add retry.`);
  }
}

/** A source that needs pacing has no stage to pace it. */
export class NoDemandError extends Error {
  override readonly name = 'NoDemandError';
  readonly code = 'NO_DEMAND';

  constructor(source = 'this source') {
    super(
      `No running stage paces "${source}". Pipe it into one, such as boundedConcatMap. If one ` +
        'follows already, replace groupBy with key, and share or connect with broadcast. If it ' +
        'is subscribed late by an operator of your own, use withDemand.',
    );
  }
}

/** The base of the errors that give a refused item back. */
export abstract class RefusalError extends Error {
  readonly #item: unknown;

  constructor(message: string, item: unknown) {
    super(message);
    this.#item = item;
  }

  /** The refused item. It is a getter, so that logging the error does not log the item. */
  get item(): unknown {
    return this.#item;
  }
}

/** An item was refused for lack of room. */
export class QueueFullError extends RefusalError {
  override readonly name = 'QueueFullError';
  readonly code = 'QUEUE_FULL';

  constructor(stage: string, item: unknown, advice: string) {
    super(`"${stage}" is full. ${advice}`, item);
  }
}

/** An item was refused, or none can be taken, because the queue is closed. */
export class QueueClosedError extends RefusalError {
  override readonly name = 'QueueClosedError';
  readonly code = 'QUEUE_CLOSED';

  constructor(
    stage: string,
    item: unknown,
    advice = "To send during a drain, pass the handler's own signal, as in put(item, { signal }); " +
      'outside a handler, hold a queue.producer(name) handle until done.',
  ) {
    super(`"${stage}" is closed. ${advice}`, item);
  }
}

/** An item was refused because it is larger than the whole of `maxBytes`, or than a store takes. */
export class ItemTooLargeError extends RefusalError {
  override readonly name = 'ItemTooLargeError';
  readonly code = 'ITEM_TOO_LARGE';
}

/** What `submit` rejects with when a newer item has pushed its own out. */
export class ItemDroppedError extends RefusalError {
  override readonly name = 'ItemDroppedError';
  readonly code = 'ITEM_DROPPED';

  constructor(stage: string, item: unknown) {
    super(`"${stage}" dropped the item for a newer one, under latestBy or 'drop-oldest'.`, item);
  }
}

/** A stock operator was unsubscribed while it held items. It appears in the report's `problems`. */
export class ItemsHeldError extends Error {
  override readonly name = 'ItemsHeldError';
  readonly code = 'ITEMS_HELD';

  constructor(readonly count: number) {
    super(
      `A stock operator held ${count} item${count === 1 ? '' : 's'} when its stream ended, and cannot ` +
        'hand items back. Make it a stage, such as boundedConcatMap or boundedBatchMap. If it ' +
        'follows a merge with an endless stream, end that with takeUntil(shutdown.requested$).',
    );
  }
}

/** An item that wants an answer has gone where it cannot be followed. It goes back unacknowledged. */
export class UntrackedItemError extends Error {
  override readonly name = 'UntrackedItemError';
  readonly code = 'UNTRACKED_ITEM';

  constructor(sender: string, why: string, advice: string) {
    super(
      `An item of "${sender}" could be acknowledged before its work is done: ${why}. ${advice}. ` +
        'If what follows is best effort, put acknowledge() before it.',
    );
  }
}
