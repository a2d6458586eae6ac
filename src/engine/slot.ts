/*
 * One unit of a consumer's concurrency, from the start of an item (or a batch) to its last result.
 *
 * Invariants:
 * - `entries` are the items that count as running. Each leaves exactly once.
 * - An item is completed just before its last result is emitted, so a subscriber that leaves on
 *   that result does not get the item back.
 * - The slot is not used again while its call is pending, so `concurrency` is never exceeded.
 */
import type { Subscriber, Unsubscribable } from 'rxjs';
import { Call, type CallListener } from './call.js';
import type { Consumer } from './consumer.js';
import { Attempt, Context } from './context.js';
import { Fifo } from '../support/fifo.js';
import type { Entry } from './ledger.js';
import type { Link } from '../support/list.js';
import type { HandlerContext } from './options.js';

export type Work = (input: unknown, context: HandlerContext) => unknown;

export class Slot<T> implements Link<Slot<T>>, CallListener {
  previous: Slot<T> | undefined = undefined;
  next: Slot<T> | undefined = undefined;
  nextSpare: Slot<T> | undefined = undefined;
  entries: Entry<T> | undefined = undefined;
  isBusy = false;
  /** Where the results of a job's `run` go. */
  subscriber: Subscriber<unknown> | undefined = undefined;
  current = new Attempt(1, 0);
  /** When the work began, on the stage's `Pacer`. */
  startedAt = 0;
  /** Results that wait for their turn, or for room. */
  held: Fifo<unknown> | undefined = undefined;
  /** Whether its results wait for room in the next stage. */
  isPaced = true;
  /** No more results will come. */
  isFinished = false;
  /** The handler returned an iterable, which is read again once nothing is held. */
  wantsFetch = false;
  /** Whether the consumer's `Outlet` has it in line. */
  isDue = false;
  /** The error of the last attempt, once there will be no other. */
  failure: { error: unknown } | undefined = undefined;
  /** The attempt's timeout, or the wait before the next attempt. */
  timer: Unsubscribable | undefined = undefined;
  /** The attempt's own time so far, while it is suspended; else the moment that it counts from. */
  clock = 0;
  /** The call to `deadLetter`, once the attempts are spent. */
  letter: Call<T> | undefined = undefined;
  /** What has to wait until a stopped call is no longer pending. */
  afterCall: (() => void) | undefined = undefined;
  readonly call: Call<T>;

  /** @param handler - Unset while the item is claimed by hand. */
  constructor(
    private readonly consumer: Consumer<T>,
    public handler: Work | undefined,
  ) {
    this.call = new Call(consumer.stage, this);
  }

  attempt(): void {
    const { item, wrapper } = this.entries as Entry<T>;
    if (wrapper !== undefined || this.consumer.shapesCalls) return this.attemptShaped();
    this.call.start(this.handler as Work, item, new Context(this.current));
  }

  fetch(): void {
    this.wantsFetch = false;
    this.consumer.recovery?.resume(this);
    this.wrapped(() => this.call.fetch());
  }

  emitted(value: unknown): void {
    if (this.consumer.outlet.isOpenTo(this)) this.consumer.emit(this, value);
    else this.hold([value]);
  }

  yielded(value: unknown): void {
    this.wantsFetch = true;
    this.consumer.recovery?.suspend(this);
    this.hold([value]);
  }

  resolved(value: unknown): void {
    const { consumer } = this;
    if (this.timer !== undefined) this.stopTimer();
    if (consumer.outlet.isOpenTo(this)) consumer.finishWith(this, value);
    else this.finished([value]);
  }

  finished(results?: unknown[]): void {
    this.isFinished = true;
    this.stopTimer();
    if (results?.length) this.hold(results);
    else this.consumer.outlet.finished(this);
  }

  failed(error: unknown): void {
    this.stopTimer();
    if (this.consumer.recovery) this.consumer.recovery.recover(this, error);
    else this.consumer.fail(this, error, error);
  }

  /** Fails the attempt from outside its call. Aborting its signal may end the item first. */
  interrupt(error: unknown): void {
    this.stopCall(error);
    if (this.isBusy) this.failed(error);
  }

  stopTimer(): void {
    this.timer?.unsubscribe();
    this.timer = undefined;
  }

  /** Stops the attempt and aborts its signal. A pending call goes on, and then runs `afterCall`. */
  stopCall(reason: unknown, late?: (results: unknown[] | undefined) => void): void {
    this.wantsFetch = false;
    this.call.stop((results) => {
      const { afterCall } = this;
      this.afterCall = undefined;
      late?.(results);
      afterCall?.();
    });
    this.current.abort(reason);
  }

  complete(): void {
    const { entries } = this;
    if (entries === undefined) return;
    if (entries.next !== undefined) return this.completeBatch();
    this.entries = undefined;
    this.consumer.stage.ledger.complete(entries);
  }

  failFirst(error: unknown): void {
    this.consumer.stage.ledger.settle(this.shift(), 'failed', error);
  }

  /** Takes the first of `entries` out of the slot. */
  shift(): Entry<T> {
    const entry = this.entries as Entry<T>;
    this.entries = entry.next;
    entry.next = undefined;
    return entry;
  }

  private completeBatch(): void {
    while (this.entries !== undefined) this.consumer.stage.ledger.complete(this.shift());
  }

  private attemptShaped(): void {
    const { recovery, picker } = this.consumer;
    const entries = this.entries as Entry<T>;
    const input = picker?.input ? picker.input(entries) : entries.item;
    recovery?.startClock(this);
    this.wrapped(() => this.call.start(this.handler as Work, input, new Context(this.current)));
  }

  private hold(results: unknown[]): void {
    if (this.held) for (const result of results) this.held.push(result);
    else this.held = new Fifo(results);
    this.consumer.outlet.add(this);
  }

  private wrapped(run: () => void): void {
    const wrapper = this.entries?.wrapper;
    if (!wrapper) return run();
    // The wrapper is user code: it may call late or twice, or abort the item first.
    let isUsed = false;
    const use = (): boolean => {
      const isFirst = !isUsed;
      isUsed = true;
      return isFirst && this.isBusy;
    };
    try {
      wrapper(() => {
        if (use()) run();
      });
      if (use()) this.interrupt(new TypeError("capture's wrapper must call its argument at once."));
    } catch (error) {
      if (use()) this.interrupt(error);
      else this.consumer.stage.report('capture', error);
    }
  }
}
