import { whenAllAnswered } from '../engine/ack-source.js';
import type { Claim } from '../policies/claim.js';
import { DrainAbortedError } from '../support/errors.js';
import type { Takers } from './takers.js';

/**
 * A `for await` loop over a queue. It is not a generator, because a generator's `return` would wait
 * behind a pending `next`, which would then take an item that nobody handles.
 */
export function iterate<T>(
  takers: Takers<T>,
  onLeave: (letGo: () => void) => void,
): AsyncIterableIterator<T> {
  const { stage } = takers;
  const left = new AbortController();
  let current: { claim: Claim<T>; letGo: (reason: unknown) => void } | undefined;
  let previous: Promise<unknown> = Promise.resolve();

  const next = (): Promise<IteratorResult<T>> =>
    new Promise((resolve, reject: (error: unknown) => void) => {
      current?.claim.done();
      current = undefined;
      takers.take(
        left.signal,
        (claim, letGo) => {
          current = { claim, letGo };
          resolve({ done: false, value: claim.value });
        },
        () => {
          const end = (failure = stage.failure): void => {
            if (failure && !left.signal.aborted) reject(failure.error);
            else resolve({ done: true, value: undefined });
          };
          if (stage.failure || left.signal.aborted) end();
          else whenAllAnswered(stage.demand.ackSources, end);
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
      const last = current;
      current = undefined;
      onLeave(() => last?.letGo(new DrainAbortedError('the loop was left')));
      return Promise.resolve({ done: true, value: undefined });
    },
  };
}
