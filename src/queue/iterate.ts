import type { Claim } from '../engine/claims.js';
import { DrainAbortedError } from '../support/errors.js';
import type { Slot } from '../engine/slot.js';
import type { Takers } from './takers.js';

/**
 * A `for await` loop over a queue. It is not a generator, because a generator's `return` would wait
 * behind a pending `next`, which would then take an item that nobody handles.
 */
export function iterate<T>(takers: Takers<T>, onLeave: () => void): AsyncIterableIterator<T> {
  const { stage } = takers;
  const left = new AbortController();
  let current: { claim: Claim<T>; slot: Slot<T> } | undefined;
  let previous: Promise<unknown> = Promise.resolve();

  const next = (): Promise<IteratorResult<T>> =>
    new Promise((resolve, reject: (error: unknown) => void) => {
      current?.claim.done();
      current = undefined;
      takers.take(
        left.signal,
        (claim, slot) => {
          current = { claim, slot };
          resolve({ done: false, value: claim.value });
        },
        () => {
          if (stage.aborted && !left.signal.aborted) reject(stage.failure?.error);
          else resolve({ done: true, value: undefined });
        },
      );
    });

  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    // Calls that overlap are answered in order, each settling the item before it.
    next: () => (previous = previous.then(next, next)),
    return() {
      left.abort();
      if (current) {
        const outer = stage.enter();
        const { slot } = current;
        current = undefined;
        // The loop's body is over, so nothing of it is left running.
        if (slot.isBusy) slot.call.pending = false;
        else if (slot.call.pending) slot.call.reject(undefined);
        takers.interrupt(slot, new DrainAbortedError('the loop was left'));
        stage.leave(outer);
      }
      onLeave();
      return Promise.resolve({ done: true, value: undefined });
    },
  };
}
