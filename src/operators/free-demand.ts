import { noop, type Subscription } from 'rxjs';
import type { Demand } from '../engine/demand.js';
import { Budget } from '../engine/budget.js';
import { publishing } from '../engine/stage-subscriber.js';
import { after } from '../support/clock.js';

/** The demand of one source that no stage paces. It always has room, but lets the event loop turn. */
export function freeDemand(subscription: Subscription): Demand {
  let listener: () => boolean | void = noop;
  const run = (): void =>
    publishing(undefined, () => {
      while (!subscription.closed && budget.step()) if (listener() !== true) return;
    });
  const budget = new Budget({ after, run });
  subscription.add(() => budget.stop());
  return {
    hasRoom: true,
    revoked: false,
    whenRoom(next) {
      listener = next;
      run();
      return () => (listener = noop);
    },
  };
}
