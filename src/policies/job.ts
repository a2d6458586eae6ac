import { Observable, noop } from 'rxjs';
import type { Consumer, ConsumerPlan } from '../engine/consumer.js';
import { relayAfter } from '../engine/relay.js';
import type { Work } from '../engine/task.js';
import { checkType } from '../support/checks.js';
import { CallClaim, ClaimCall, type Claim, type Ticket } from './claim.js';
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

class CallJob<T> extends CallClaim<T> implements Job<T> {
  constructor(
    call: ClaimCall<T>,
    value: T,
    ticket: Ticket,
    readonly dispatcher: Dispatcher<T>,
  ) {
    super(call, value, ticket);
  }

  run<R>(handler: Handler<T, R>): Observable<R> {
    checkType('handler', handler, 'function');
    return new Observable<R>((subscriber) => {
      const isPaced = !this.dispatcher.isWorkOfNext(subscriber);
      this.call.run(this.ticket, handler as Work, subscriber, isPaced);
    });
  }
}

/** Emits a consumer's jobs, and follows where they go. */
class Dispatcher<T> {
  /** One of its jobs has entered the next stage as an item. */
  private hasPassedOn = false;
  /** It is emitting from inside the next stage, which can start nothing until that is over. */
  private isHoldingNext = false;

  constructor(private readonly consumer: Consumer<T>) {
    consumer.outlet.onArrival((item) => {
      this.hasPassedOn ||= item instanceof CallJob && item.dispatcher === this;
    });
  }

  readonly give = (call: ClaimCall<T>, item: T, ticket: Ticket): void => {
    const { outlet } = this.consumer;
    this.isHoldingNext = outlet.isInsideNext;
    outlet.emit(new CallJob(call, item, ticket, this));
    this.isHoldingNext = false;
  };

  /** The results of such a job would wait for room in vain, behind jobs that wait for its end. */
  isWorkOfNext(subscriber: object): boolean {
    const { outlet, downstream } = this.consumer;
    if (outlet.isInsideNext && !this.isHoldingNext) return true;
    return this.hasPassedOn && relayAfter(subscriber) !== downstream;
  }
}

/** A consumer that emits jobs, while the next stage has room for what they will give. */
export function jobPlan<T>(options: ConsumeOptions<T>): ConsumerPlan<T> {
  const buries = options.deadLetter !== undefined;
  return compose(noop, options, {
    picker: ({ stage, outlet }) => ({
      pick: () => (outlet.hasRoom() ? stage.buffer.take() : undefined),
    }),
    claims(consumer) {
      const { give } = new Dispatcher(consumer);
      return (...own) => new ClaimCall(...own, consumer, give, buries);
    },
  });
}
