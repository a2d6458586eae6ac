import { Observable, noop } from 'rxjs';
import type { ConsumerPlan } from '../engine/consumer.js';
import type { Work } from '../engine/call-interfaces.js';
import { checkType } from '../support/checks.js';
import { ItemClaim, ClaimCall, type Claim, type ClaimState } from './claim.js';
import { compose } from './compose.js';
import type { ConsumeOptions, Handler } from './options.js';

/** An item that `boundedBuffer` gives out. Settle it with `run`, `done` or `fail`. */
export interface Job<T> extends Claim<T> {
  /**
   * Runs the handler under the stage's policies once subscribed, and settles the job by its
   * outcome. Unsubscribing interrupts the item. For a job that is already settled the handler is
   * not called: the Observable repeats the job's error, or just completes.
   */
  run<R>(handler: Handler<T, R>): Observable<R>;
}

class ItemJob<T> extends ItemClaim<T> implements Job<T> {
  run<R>(handler: Handler<T, R>): Observable<R> {
    checkType('handler', handler, 'function');
    return new Observable<R>((subscriber) =>
      this.call.run(this.claim, handler as Work, subscriber),
    );
  }
}

/** A consumer that emits jobs, while the next stage has room for what they will give. */
export function jobPlan<T>(options: ConsumeOptions<T>): ConsumerPlan<T> {
  const hasDeadLetter = options.deadLetter !== undefined;
  return compose(noop, options, {
    picker: (consumer) => ({
      pick: () => (consumer.outlet.hasRoom() ? consumer.takeNext() : undefined),
    }),
    isClaim: (value) => value instanceof ItemJob,
    claims(consumer) {
      const give = (call: ClaimCall<T>, item: T, claim: ClaimState): void =>
        consumer.outlet.emit(new ItemJob(call, item, claim));
      return (...own) => new ClaimCall(...own, consumer, give, hasDeadLetter);
    },
  });
}
