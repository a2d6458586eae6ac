import type { Abandoned, HandBack, Straggler } from './hand-back.js';
import type { Slot } from './slot.js';

/**
 * Stops a slot's work and decides the state in which its items come back.
 *
 * @param feedsStage - Whether another stage was waiting for the results. If so, an item that
 * succeeds too late to pass them on is undelivered; otherwise it is completed.
 */
export function interrupt<T>(
  slot: Slot<T>,
  reason: unknown,
  handBack: HandBack<T>,
  feedsStage: boolean,
): void {
  const abandon = (describe: (item: T) => Abandoned<T>): void => {
    while (slot.entries) {
      const entry = slot.shift();
      handBack.add(entry, describe(entry.item));
    }
  };
  const finish = (last: unknown[], undeliverable: boolean): void => {
    const results = [...(slot.held?.toArray() ?? []), ...last];
    if (!undeliverable || results.length === 0) slot.complete();
    // Splicing leaves a batch's results on its first item alone.
    else abandon((item) => ({ item, state: 'undelivered', results: results.splice(0) }));
  };
  const straggler: Straggler = { giveUp: () => abandon((item) => ({ item, state: 'running' })) };
  const late = (results: unknown[] | undefined): void => {
    if (results && !letter) finish(results, feedsStage);
    else abandon((item) => ({ item, state: 'interrupted' }));
    handBack.settled(straggler);
  };

  const { failure, letter } = slot;
  slot.stopTimer();
  if (slot.isFinished) return finish([], true);
  if (failure && !letter?.pending) {
    abandon((item) => ({ item, state: 'failed', error: failure.error }));
  } else if ((letter ?? slot.call).pending) handBack.waitFor(straggler);
  else late(undefined);

  letter?.stop((results) => {
    if (results && slot.entries) slot.failFirst(failure?.error);
    late(undefined);
  });
  slot.stopCall(reason, letter ? undefined : late);
}
