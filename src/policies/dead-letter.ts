import { noop } from 'rxjs';
import { HandlerCall } from '../engine/call.js';
import type { CallListener, CallMaker, Late, Task } from '../engine/task.js';
import { awaitable } from '../support/user-code.js';
import { Layer } from './layer.js';

/** A call of `deadLetter`. What that emits goes nowhere, so nothing paces it. */
class LetterCall<T> extends HandlerCall<T> {
  override get demand(): undefined {
    return undefined;
  }
}

/** Sends a failed slot's items away one by one. Each counts as failed once it has been taken. */
export class DeadLetter<T> extends Layer<T> {
  private letter: { call: HandlerCall<T>; error: unknown } | undefined;

  constructor(
    task: Task<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly send: (item: T, error: unknown) => unknown,
  ) {
    super(task, outer, makeInner);
  }

  override get isPending(): boolean {
    return (this.letter?.call ?? this.inner).isPending;
  }

  override failed(error: unknown): void {
    const { task, outer, send } = this;
    let isSending = false;
    let isSent = true;
    // A loop, so that a huge batch and a synchronous `deadLetter` do not grow the stack.
    const sendAll = (): void => {
      isSending = true;
      while (isSent && task.entries && task.isBusy) {
        isSent = false;
        call.invoke((item) => awaitable(send(item as T, error)), task.entries.item);
      }
      isSending = false;
      if (!isSent || !task.isBusy) return;
      this.letter = undefined;
      outer.finished();
    };
    const finished = (): void => {
      task.failFirst(error);
      isSent = true;
      if (!isSending) sendAll();
    };
    const call = new LetterCall(task, {
      emitted: noop,
      waiting: noop,
      resolved: finished,
      finished,
      failed: (fault) => outer.failed(fault),
    });
    this.letter = { call, error };
    task.bury(error);
    sendAll();
  }

  override stop(reason: unknown, late: Late): void {
    const { task, letter } = this;
    this.letter = undefined;
    letter?.call.stop(reason, (results) => {
      if (results && task.entries) task.failFirst(letter.error);
      late(undefined);
    });
    super.stop(reason, letter ? noop : late);
  }
}
