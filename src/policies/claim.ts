import type { Subscriber } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import { Context } from '../engine/context.js';
import type { Entry } from '../engine/entry.js';
import type { Failure } from '../support/errors.js';
import type {
  CallListener,
  CallMaker,
  LateListener,
  Recipient,
  SlotView,
  Work,
} from '../engine/call-interfaces.js';
import { ask } from '../support/user-code.js';
import { Layer } from './layer.js';

/** An item that is yours to settle, with `done` or `fail`. Settling it again does nothing. */
export interface Claim<T> {
  readonly value: T;
  /** Aborts when the work is interrupted; never merely because a drain began. */
  readonly signal: AbortSignal;
  /** Counts the item as completed, and frees its slot. */
  done(): void;
  /** Fails the item, which goes to `deadLetter` or its source, or else is handed back. The stream goes on. */
  fail(error: unknown): void;
}

/** One item's time as a claim. The call goes on to other items; this stays with the claim. */
export interface ClaimState {
  readonly context: Context;
  /** What a later `run` repeats. */
  failure: Failure | undefined;
}

/** Work that is done by whoever holds the item. A failure does not end the consumer's stream. */
export class ClaimCall<T> extends Layer<T> implements Recipient {
  isPaced = true;
  private claim: ClaimState | undefined = undefined;
  /** The item is neither settled nor in the hands of a handler. */
  private isOpen = false;
  private late: LateListener | undefined = undefined;
  /** Where the results of a job's `run` go. */
  subscriber: Subscriber<unknown> | undefined = undefined;

  /** @param hasDeadLetter - Whether a layer around this one takes failed items. */
  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly consumer: Consumer<T>,
    private readonly give: (call: ClaimCall<T>, item: T, claim: ClaimState) => void,
    private readonly hasDeadLetter: boolean,
  ) {
    super(slot, outer, makeInner);
    slot.redirect(this);
  }

  override get isPending(): boolean {
    return this.isOpen || this.inner.isPending;
  }

  override get isUnsettled(): boolean {
    return this.isOpen && !this.consumer.isPaced;
  }

  override start(): void {
    const { attempt, entries } = this.slot;
    this.claim = { context: new Context(attempt), failure: undefined };
    this.isOpen = true;
    this.late = this.subscriber = undefined;
    this.give(this, (entries as Entry<T>).item, this.claim);
  }

  signalOf(claim: ClaimState): AbortSignal {
    return (claim === this.claim ? this.slot.attempt : claim.context).signal;
  }

  settle(claim: ClaimState, failure?: Failure): void {
    if (claim !== this.claim || !this.isOpen) return;
    this.consumer.inside(() => {
      this.isOpen = false;
      if (this.late) this.late(failure ? undefined : []);
      else if (failure) this.failed(failure.error);
      else this.finished();
    });
  }

  /** The holder has let go of the item, and nothing of its work is left running. */
  letGo(claim: ClaimState, reason: unknown): void {
    if (claim !== this.claim || !this.isOpen) return;
    if (this.late) return this.settle(claim, { error: reason });
    this.isOpen = false;
    this.slot.abandon(reason);
  }

  /** Runs a handler on an open claim. For any other, it repeats how that ended. */
  run(claim: ClaimState, handler: Work, subscriber: Subscriber<unknown>): void {
    if (claim !== this.claim || !this.isOpen || this.late) {
      this.letGo(claim, undefined);
      return claim.failure ? subscriber.error(claim.failure.error) : subscriber.complete();
    }
    const { consumer } = this;
    // A job that is the next stage's own work would wait for room there in vain.
    this.isPaced = !consumer.outlet.isInsideNext;
    const outer = consumer.enter();
    this.isOpen = false;
    this.subscriber = subscriber;
    subscriber.add(() => {
      if (this.subscriber === subscriber) this.slot.abandon(consumer.outlet.reasonToLeave);
    });
    if (!subscriber.closed) this.inner.start(handler);
    consumer.leave(outer);
  }

  next(value: unknown): void {
    this.subscriber?.next(value);
  }

  complete(): void {
    const subscriber = this.release();
    // This spells out `ask`, whose closure would be made for every item.
    try {
      subscriber?.complete();
    } catch (error) {
      this.consumer.report('teardown', error);
    }
  }

  override failed(error: unknown): void {
    const { slot, consumer } = this;
    if (this.hasDeadLetter || slot.isAnswered) return super.failed(error);
    const subscriber = this.release();
    (this.claim as ClaimState).failure = { error };
    slot.giveUp(error);
    // Uncaught, the error unsubscribes the stage before this returns, and the item is handed back.
    ask(consumer, 'teardown', () => subscriber?.error(consumer.withSourceError(error)));
    slot.abandon(error);
  }

  override stop(reason: unknown, late: LateListener): void {
    const { subscriber } = this;
    this.late = late;
    // Without a reason, the item is settled, and only a promise that timed out lingers.
    if (reason !== undefined && this.claim) this.claim.failure ??= { error: reason };
    super.stop(reason, late);
    // A `run` is usually torn down right after its stage. One that is not must not hang.
    if (reason === undefined || subscriber?.closed !== false) return;
    subscriber.add(this.consumer.stage.after(0, () => subscriber.error(reason)));
  }

  private release(): Subscriber<unknown> | undefined {
    const { subscriber } = this;
    this.subscriber = undefined;
    return subscriber;
  }
}

export class ItemClaim<T> implements Claim<T> {
  constructor(
    protected readonly call: ClaimCall<T>,
    readonly value: T,
    protected readonly claim: ClaimState,
  ) {}

  get signal(): AbortSignal {
    return this.call.signalOf(this.claim);
  }

  // Bound on reading, so that they work as callbacks, yet cost nothing to a job that is run.
  get done(): () => void {
    return () => this.call.settle(this.claim);
  }

  get fail(): (error: unknown) => void {
    return (error) => this.call.settle(this.claim, { error });
  }
}
