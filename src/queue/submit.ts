/* Sending an item, and following it to its end through every stage that its results reach. */
import { Observable, noop, type Unsubscribable } from 'rxjs';
import { Acknowledger, type Outcome, type AckTraits } from '../engine/acknowledger.js';
import type { Entry, Origin } from '../engine/entry.js';
import { DrainAbortedError, ItemDroppedError } from '../support/errors.js';
import { ask } from '../support/user-code.js';
import type { Senders, Handle, Waiter } from './senders.js';
import { checkWaitOptions, onAbort, type WaitOptions } from './waiting.js';

/** It refuses nothing: it is answered where its item can no longer be followed. */
const TRAITS: AckTraits = {
  takesFailure: true,
  isStrict: false,
  isCancellable: true,
  isAwaited: true,
};

/** One item's way from its sender to its outcome, which it tells exactly once. */
class Submission<T> extends Acknowledger implements Origin {
  private readonly entry: Entry<T>;
  private isOver = false;
  private last: unknown = undefined;
  private waiter: Waiter<T> | undefined = undefined;
  private listener: Unsubscribable | undefined = undefined;

  constructor(
    private readonly senders: Senders<T>,
    item: T,
    private readonly resolve: (last: never) => void,
    private readonly reject: (error: unknown) => void,
    private readonly onResult?: (value: never) => void,
  ) {
    super(TRAITS);
    this.entry = senders.measure(item, this);
  }

  send(options: WaitOptions | undefined, handle: Handle | undefined): void {
    const { senders, entry } = this;
    if (options === undefined && senders.tryAdmit(entry, handle)) return;
    const signal = options?.signal;
    if (signal && !signal.aborted)
      this.listener = onAbort(signal, () => this.cancel(signal.reason), senders.stage);
    this.waiter = senders.wait(entry, handle, options, noop, (error) => this.interrupted(error));
  }

  override cancel(reason?: unknown): void {
    if (this.isOver) return;
    const why = reason ?? new DrainAbortedError('its subscriber left');
    if (this.waiter) this.senders.cancel(this.waiter, why);
    this.senders.stage.cancel(this.entry, why);
    // It is too late for an item that its own `deadLetter` has.
    if (!this.entry.isOutside) return;
    // One that has failed or been handed back already keeps that as its answer.
    this.interrupted(this.outcome === 'completed' ? why : this.why);
    super.cancel(why);
  }

  result(value: unknown): void {
    this.last = value;
    if (!this.isOver) this.onResult?.(value as never);
  }

  retried(): void {
    this.last = undefined;
  }

  override interrupted(reason: unknown): void {
    if (this.end()) this.reject(reason);
  }

  /** Its own dead letter is a failure too, and its own drop is no success. */
  settled(outcome: Outcome, why: unknown): void {
    if (outcome !== 'dropped') return this.note(outcome, why);
    this.note('abandoned', why ?? new ItemDroppedError(this.senders.stage.name, this.entry.item));
  }

  protected override answer(): void {
    if (this.outcome !== 'completed') this.interrupted(this.why);
    else if (this.end()) this.resolve(this.last as never);
  }

  private end(): boolean {
    if (this.isOver) return false;
    this.isOver = true;
    this.listener?.unsubscribe();
    return true;
  }
}

export function submit<T, R>(
  senders: Senders<T>,
  item: T,
  options: WaitOptions | undefined,
  handle?: Handle,
): Promise<R> {
  return new Promise<R>((resolve, reject) => {
    if (options !== undefined) checkWaitOptions(options);
    new Submission(senders, item, resolve, reject).send(options, handle);
  });
}

export function submit$<T, R>(
  senders: Senders<T>,
  item: T,
  options: WaitOptions | undefined,
  handle?: Handle,
): Observable<R> {
  const { stage } = senders;
  if (options !== undefined) checkWaitOptions(options);
  return new Observable<R>((subscriber) => {
    // A result is told in the middle of the stage's work, where no subscriber may run.
    const tell = (news: () => void): void => stage.soon(() => ask(stage, 'teardown', news));
    const submission = new Submission(
      senders,
      item,
      () => tell(() => subscriber.complete()),
      (error) => tell(() => subscriber.closed || subscriber.error(error)),
      (value) => tell(() => subscriber.next(value)),
    );
    subscriber.add(() => submission.cancel());
    submission.send(options, handle);
  });
}
