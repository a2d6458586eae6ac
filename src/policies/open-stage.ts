import type { Ranking } from '../engine/buffer.js';
import type { Label } from '../engine/entry.js';
import { Stage } from '../engine/stage.js';
import { checkCount } from '../support/checks.js';
import { ItemTooLargeError } from '../support/errors.js';
import { Groups } from './groups.js';
import { keyChecker } from './key-check.js';
import { Latest } from './latest.js';
import type { BufferOptions } from './options.js';

/** What a queue adds to the buffer that every stage has. */
interface Extras<T> {
  defaultName?: string | undefined;
  labelOf?: ((item: T) => Label) | undefined;
  makeRanking?: (() => Ranking<T>) | undefined;
}

const CAPACITY = 16;

/** The default capacity: enough that every worker finds its next item, or batch, waiting. */
export function capacityFor(concurrency = 1, size = 1): number {
  return Math.max(CAPACITY, concurrency * size);
}

/** Makes the stage that the options, which must have been checked, describe. */
export function openStage<T>(
  options: BufferOptions<T>,
  capacity: number,
  extras: Extras<T> = {},
): Stage<T> {
  const { name = extras.defaultName || 'stage', overflow, onDrop, onAbandon } = options;
  const { maxBytes = Infinity, sizeOf, latestBy, group } = options;
  const latestKeyOf = latestBy && keyChecker('latestBy', latestBy, () => stage);
  const groupOf = group && keyChecker('group', group, () => stage);
  const bytesOf = (item: T): number => {
    const bytes = sizeOf ? checkCount("sizeOf's result", sizeOf(item), 0) : 0;
    if (bytes > maxBytes) {
      const message = `"${name}" holds ${maxBytes} bytes; an item has ${bytes}. Raise maxBytes.`;
      throw new ItemTooLargeError(message, item);
    }
    return bytes;
  };
  const labelOf =
    (sizeOf ?? latestBy ?? group ?? extras.labelOf) &&
    ((item: T): Label => ({
      bytes: bytesOf(item),
      latestKey: latestKeyOf?.(item),
      group: groupOf?.(item),
      ...extras.labelOf?.(item),
    }));
  const plan = { name, capacity, maxBytes, overflow, onDrop, onAbandon, labelOf };
  const { makeRanking } = extras;
  const ranking = group ? new Groups(makeRanking, () => stage.ledger) : makeRanking?.();
  const stage: Stage<T> = new Stage(plan, ranking, latestBy && new Latest());
  return stage;
}
