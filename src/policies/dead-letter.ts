import { noop } from 'rxjs';
import { HandlerCall } from '../engine/call.js';
import type { CallListener, CallMaker, LateListener, SlotView } from '../engine/call-interfaces.js';
import { awaitable } from '../support/user-code.js';
import { Layer } from './layer.js';

/** A call of `deadLetter`. What that emits goes nowhere, so nothing paces it. */
class DeadLetterCall<T> extends HandlerCall<T> {
  override get demand(): undefined {
    return undefined;
  }
}

/** Sends a failed slot's items away one by one. Each counts as failed once it has been taken. */
export class DeadLetterLayer<T> extends Layer<T> {
  private letter: { call: HandlerCall<T>; error: unknown } | undefined;

  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly send: (item: T, error: unknown) => unknown,
  ) {
    super(slot, outer, makeInner);
  }

  override get isPending(): boolean {
    return (this.letter?.call ?? this.inner).isPending;
  }

  override failed(error: unknown): void {
    const { slot, outer, send } = this;
    let isSending = false;
    let isSent = true;
    // A loop, so that a huge batch and a synchronous `deadLetter` do not grow the stack.
    const sendAll = (): void => {
      isSending = true;
      while (isSent && slot.entries && slot.isBusy) {
        isSent = false;
        const own = slot.errorOf(slot.entries, error);
        call.invoke((item) => awaitable(send(item as T, own)), slot.entries.item);
      }
      isSending = false;
      if (!isSent || !slot.isBusy) return;
      this.letter = undefined;
      outer.finished();
    };
    const finished = (): void => {
      slot.failFirst(error);
      isSent = true;
      if (!isSending) sendAll();
    };
    const call = new DeadLetterCall(slot, {
      emitted: noop,
      waiting: noop,
      resolved: finished,
      finished,
      failed: (fault) => outer.failed(fault),
    });
    this.letter = { call, error };
    slot.deadLetter(error);
    sendAll();
  }

  override stop(reason: unknown, late: LateListener): void {
    const { slot, letter } = this;
    this.letter = undefined;
    letter?.call.stop(reason, (results) => {
      if (results && slot.entries) slot.failFirst(letter.error);
      late(undefined);
    });
    super.stop(reason, letter ? noop : late);
  }
}
