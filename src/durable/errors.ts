import { ItemTooLargeError } from '../support/errors.js';
import { summarize } from '../support/printable.js';
import { hideSecrets } from './secrets.js';

const ADVICE = {
  locked:
    'is locked by another writer. End that transaction, use putSync if it is your own, or raise lockTimeoutMs',
  full: 'has no space left. Free some, and try again',
  'read-only': 'is read-only. Open it, and its folder, for writing',
  corrupt: 'is corrupt, or is not a database. Check the path, or restore a backup',
  incompatible: 'was set up in a way that this queue cannot use',
  disconnected: 'is not connected',
  unconfirmed: 'did not confirm an item, which may have been stored. Put it again under its id',
  other: 'failed',
};

/**
 * The database or broker behind a durable queue failed. Its `cause` is the driver's error, with
 * connection URLs and passwords taken out.
 */
export class StoreError extends Error {
  override readonly name = 'StoreError';
  readonly code = 'STORE_FAILED';

  constructor(
    queue: string,
    /** What is wrong with the store. */
    readonly reason:
      | 'locked'
      | 'full'
      | 'read-only'
      | 'corrupt'
      | 'incompatible'
      | 'disconnected'
      | 'unconfirmed'
      | 'other',
    cause?: unknown,
    /** What is wrong and what to do, where a store has better words than those for its reason. */
    advice: string = ADVICE[reason],
  ) {
    cause = hideSecrets(cause);
    const detail = cause === undefined ? '' : ` (${summarize(cause)})`;
    super(`The store of "${queue}" ${advice}.${detail}`, { cause });
  }
}

/** A different item is stored under the id of a put. Nothing was stored. */
export class DuplicateIdError extends Error {
  override readonly name = 'DuplicateIdError';
  readonly code = 'DUPLICATE_ID';

  constructor(
    queue: string,
    /** The id that is taken. */
    readonly id: string,
  ) {
    super(
      `"${queue}" has a different item or dead letter with the id ${JSON.stringify(id)}. ` +
        "Use another id, or keep that one with ifExists: 'ignore'. Only one that has not been claimed can be removed.",
    );
  }
}

/** @param limit - What the item exceeds, as in "64 MiB of JSON". */
export function tooLarge(limit: string, item?: unknown): ItemTooLargeError {
  const advice = 'Store it elsewhere, and put its address.';
  return new ItemTooLargeError(`The item exceeds the limit of ${limit}. ${advice}`, item);
}

/** Items were handled, but the store never confirmed it, so they may be delivered again. */
export class UnconfirmedAckError extends Error {
  override readonly name = 'UnconfirmedAckError';
  readonly code = 'UNCONFIRMED_ACK';

  constructor(
    queue: string,
    /** The items' ids. */
    readonly ids: string[],
    cause?: unknown,
  ) {
    super(
      `The store of "${queue}" did not confirm ${ids.length} of the acknowledgements. ` +
        'Expect those items again, and keep the handler idempotent.',
      { cause },
    );
  }
}
