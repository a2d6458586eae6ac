import { Observable, type Subscriber } from 'rxjs';
import { checkType } from '../support/checks.js';
import { ClaimConsumer, SlotClaim, type Claim } from './claims.js';
import { DemandLine } from './demand.js';
import type { HandBack } from './hand-back.js';
import type { Handler } from './options.js';
import type { Slot, Work } from './slot.js';
import { unsubscriptionReason } from './unsubscription.js';

/** An item that `boundedBuffer` gives out. Settle it with `run`, `done` or `fail`. */
export interface Job<T> extends Claim<T> {
  /**
   * Runs the handler under the stage's policies once subscribed, and settles the job by its
   * outcome. Unsubscribing interrupts the item. For a job that is already settled the handler is
   * not called: the Observable repeats the job's error, or just completes.
   */
  run<R>(handler: Handler<T, R>): Observable<R>;
}

class SlotJob<T> extends SlotClaim<T> implements Job<T> {
  private readonly consumer: JobConsumer<T>;

  constructor(consumer: JobConsumer<T>, slot: Slot<T>) {
    super(slot);
    this.consumer = consumer;
  }

  run<R>(handler: Handler<T, R>): Observable<R> {
    checkType('handler', handler, 'function');
    return new Observable<R>((subscriber) => {
      if (this.isOpen && this.slot.isBusy)
        this.consumer.run(this.slot, handler as Work, subscriber);
      else this.repeatOutcome(subscriber);
    });
  }

  private repeatOutcome(subscriber: Subscriber<unknown>): void {
    const { slot, signal } = this;
    // It was interrupted before it ran, so nothing of it is under way.
    if (this.isOpen) slot.call.reject(undefined);
    if (this.hasSlot && slot.failure && !slot.letter) subscriber.error(slot.failure.error);
    else if (this.hasSlot && signal.aborted && !slot.letter) subscriber.error(signal.reason);
    else subscriber.complete();
  }
}

/** Emits jobs. The results of a job that is run go to the subscriber of its `run`. */
export class JobConsumer<T> extends ClaimConsumer<T> {
  run(slot: Slot<T>, handler: Work, subscriber: Subscriber<unknown>): void {
    const { demand } = this.outlet;
    // A job that runs inside the next stage would wait for room there in vain.
    slot.isPaced = !(demand instanceof DemandLine && demand.isWorking);
    const outer = this.stage.enter();
    slot.handler = handler;
    slot.subscriber = subscriber;
    slot.call.pending = false;
    subscriber.add(() => {
      if (slot.subscriber !== subscriber || !slot.isBusy || (slot.failure && !slot.letter)) return;
      this.interrupt(slot, unsubscriptionReason());
    });
    if (!subscriber.closed) slot.attempt();
    this.stage.leave(outer);
  }

  override emit(slot: Slot<T>, value: unknown): void {
    this.send(slot.subscriber, value);
  }

  override finishWith(slot: Slot<T>, value: unknown): void {
    this.vacate(slot);
    this.send(slot.subscriber, value);
    this.tellEnd(slot.subscriber);
  }

  override finish(slot: Slot<T>): void {
    this.vacate(slot);
    this.tellEnd(slot.subscriber);
  }

  override fail(slot: Slot<T>, error: unknown, streamError: unknown): void {
    if (slot.subscriber && !slot.letter) {
      // Uncaught, the error unsubscribes the stage before this returns, and the item is handed back.
      slot.failure = { error };
      this.tellEnd(slot.subscriber, { error: this.withSourceError(error) });
    }
    if (slot.isBusy) super.fail(slot, error, streamError);
  }

  protected override wantsItem(): boolean {
    return this.outlet.hasRoom();
  }

  protected override begin(slot: Slot<T>): void {
    this.send(this.observer, new SlotJob(this, slot));
  }

  protected override abandon(slot: Slot<T>, reason: unknown, handBack: HandBack<T>): void {
    super.abandon(slot, reason, handBack);
    // A `run` is usually torn down right after its stage. One that is not must not hang.
    const { subscriber } = slot;
    if (subscriber?.closed !== false) return;
    const timer = this.stage.after(0, () => subscriber.error(reason));
    subscriber.add(timer);
  }
}
