/* Sending an item, and following it to its end through its receipt. */
import { Observable, noop, type Unsubscribable } from 'rxjs';
import type { Entry, Outcome, Receipt } from '../engine/entry.js';
import { DrainAbortedError, ItemDroppedError } from '../support/errors.js';
import { ask } from '../support/user-code.js';
import type { Gate, Handle, Waiter } from './gate.js';
import { checkWaitOptions, onAbort, type WaitOptions } from './waiting.js';

/** One item's way from its sender to its outcome, which it tells exactly once. */
class Submission<T> implements Receipt {
  private readonly entry: Entry<T>;
  private isOver = false;
  private last: unknown = undefined;
  private waiter: Waiter<T> | undefined = undefined;
  private listener: Unsubscribable | undefined = undefined;

  constructor(
    private readonly gate: Gate<T>,
    item: T,
    private readonly resolve: (last: never) => void,
    private readonly reject: (error: unknown) => void,
    private readonly onResult?: (value: never) => void,
  ) {
    this.entry = gate.measure(item, this);
  }

  send(options: WaitOptions | undefined, handle: Handle | undefined): void {
    const { gate, entry } = this;
    if (options === undefined && gate.tryAdmit(entry, handle)) return;
    const signal = options?.signal;
    if (signal && !signal.aborted)
      this.listener = onAbort(signal, () => this.cancel(signal.reason), gate.stage);
    this.waiter = gate.wait(entry, handle, options, noop, (error) => this.interrupted(error));
  }

  cancel(reason?: unknown): void {
    if (this.isOver) return;
    const why = reason ?? new DrainAbortedError('its subscriber left');
    if (this.waiter) this.gate.cancel(this.waiter, why);
    this.gate.stage.cancel(this.entry, why);
  }

  result(value: unknown): void {
    this.last = value;
    if (!this.isOver) this.onResult?.(value as never);
  }

  retried(): void {
    this.last = undefined;
  }

  interrupted(reason: unknown): void {
    if (this.end()) this.reject(reason);
  }

  settled(outcome: Outcome, why: unknown): void {
    if (!this.end()) return;
    if (outcome === 'completed') this.resolve(this.last as never);
    else if (outcome !== 'dropped') this.reject(why);
    else this.reject(why ?? new ItemDroppedError(this.gate.stage.name, this.entry.item));
  }

  private end(): boolean {
    if (this.isOver) return false;
    this.isOver = true;
    this.listener?.unsubscribe();
    return true;
  }
}

export function submit<T, R>(
  gate: Gate<T>,
  item: T,
  options: WaitOptions | undefined,
  handle?: Handle,
): Promise<R> {
  return new Promise<R>((resolve, reject) => {
    if (options !== undefined) checkWaitOptions(options);
    new Submission(gate, item, resolve, reject).send(options, handle);
  });
}

export function submit$<T, R>(
  gate: Gate<T>,
  item: T,
  options: WaitOptions | undefined,
  handle?: Handle,
): Observable<R> {
  const { stage } = gate;
  if (options !== undefined) checkWaitOptions(options);
  return new Observable<R>((subscriber) => {
    // A receipt is told in the middle of the stage's work, where no subscriber may run.
    const tell = (news: () => void): void => stage.soon(() => ask(stage, 'teardown', news));
    const submission = new Submission(
      gate,
      item,
      () => tell(() => subscriber.complete()),
      (error) => tell(() => subscriber.closed || subscriber.error(error)),
      (value) => tell(() => subscriber.next(value)),
    );
    subscriber.add(() => submission.cancel());
    submission.send(options, handle);
  });
}
