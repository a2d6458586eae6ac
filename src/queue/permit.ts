import { QueueClosedError } from '../support/errors.js';
import type { Senders } from './senders.js';

/**
 * A reserved place in a queue. It holds after `close()`: the drain waits for it. Each open one may
 * overshoot `maxBytes` by its item.
 */
export interface Permit<T> {
  /** Fills the place. Throws if the permit is spent, or `QueueClosedError` after an abort. */
  put(item: T): void;
  /** Gives the place up. On a spent permit it does nothing. */
  release(): void;
}

/** The place must have been reserved. */
export function permit<T>(senders: Senders<T>): Permit<T> {
  const { stage } = senders;
  let isSpent = false;
  const spend = (): void => {
    isSpent = true;
    stage.reserve(-1);
  };
  return {
    put(item) {
      if (isSpent) throw new TypeError('This permit is spent. Reserve one for each item.');
      const entry = senders.measure(item);
      if (stage.isAborted) {
        senders.refuse(item);
        throw new QueueClosedError(stage.name, item);
      }
      const outer = stage.enter();
      spend();
      stage.accept(entry);
      stage.leave(outer);
    },
    release() {
      if (!isSpent) spend();
    },
  };
}
