import { Consumer } from './consumer.js';
import { Context } from './context.js';
import { HandBack } from './hand-back.js';
import type { Entry } from './ledger.js';
import type { Slot } from './slot.js';

/** An item that is yours to settle, with `done` or `fail`. Settling it again does nothing. */
export interface Claim<T> {
  readonly value: T;
  /** Aborts when the work is interrupted; never merely because a drain began. */
  readonly signal: AbortSignal;
  /** Counts the item as completed, and frees its slot. */
  done(): void;
  /** Counts the item as failed, after `deadLetter` if there is one. The stream goes on. */
  fail(error: unknown): void;
}

export class SlotClaim<T> implements Claim<T> {
  readonly value: T;
  private readonly context: Context;

  constructor(protected readonly slot: Slot<T>) {
    this.value = (slot.entries as Entry<T>).item;
    this.context = new Context(slot.current);
    slot.handler = slot.subscriber = undefined;
    slot.call.pending = true;
  }

  get signal(): AbortSignal {
    return (this.hasSlot ? this.slot.current : this.context).signal;
  }

  // Bound on reading, so that they work as callbacks, yet cost nothing to a job that is run.
  get done(): () => void {
    return () => void (this.isOpen && this.slot.call.finish());
  }

  get fail(): (error: unknown) => void {
    return (error) => void (this.isOpen && this.slot.call.reject(error));
  }

  /** Once its item is completed, the slot goes on to others. */
  protected get hasSlot(): boolean {
    return this.slot.current.index === this.context.index;
  }

  /** It is neither settled nor in the hands of a handler. */
  protected get isOpen(): boolean {
    return this.hasSlot && this.slot.call.pending && this.slot.handler === undefined;
  }
}

/** A consumer that gives its items out as claims. One that fails does not end the stream. */
export abstract class ClaimConsumer<T> extends Consumer<T> {
  override fail(slot: Slot<T>, error: unknown, streamError: unknown): void {
    if (slot.letter) return super.fail(slot, error, streamError);
    slot.failure = { error };
    while (slot.entries) slot.failFirst(error);
    this.vacate(slot);
  }

  /** Hands back one item, whose holder has let go of it. */
  interrupt(slot: Slot<T>, reason: unknown): void {
    if (!slot.isBusy) return;
    const outer = this.stage.enter();
    const handBack = new HandBack(this.stage);
    this.abandon(slot, reason, handBack);
    handBack.close();
    this.stage.leave(outer);
  }
}
