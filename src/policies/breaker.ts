import type { Unsubscribable } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import type { CallListener, CallMaker, SlotView, Work } from '../engine/call-interfaces.js';
import { checkCount, checkDuration, checkKeys } from '../support/checks.js';
import { Repeater, type AttemptQueue, type Hold } from './attempt-queue.js';
import { isWorthRetrying, namedDelay, type RetryOptions } from './retry.js';

/**
 * After `failures` failed attempts in a row, on more than one item, the breaker opens: nothing
 * starts but one trial each `openMs`, and none before a time that `retry.delay` has named. A trial
 * that succeeds closes it. One that fails spends no attempt, and the next trial is another item's.
 *
 * It tells an outage from a bad item by comparing items. One that keeps failing alone lets the next
 * item go first, and while no other can start the breaker stays closed. An error that `retry.when`
 * rejects is no outage, and does not count. Have it reject what no retry can mend: if only hopeless
 * items are left, they look like an outage, and are tried for ever. A stop does not close the breaker.
 */
export interface BreakerOptions {
  failures: number;
  openMs: number;
}

export function checkBreaker(options: BreakerOptions): void {
  checkKeys('breaker', options, ['failures', 'openMs']);
  const { failures, openMs } = options;
  checkCount('breaker.failures', failures);
  checkDuration('breaker.openMs', openMs, 1);
}

/** Failures in a row. Those of one item alone say nothing of the others. */
export class FailureRun {
  private count = 0;
  /** The item that they all were of, or -1 for several. */
  private culprit: number | string = -1;

  constructor(private readonly limit: number) {}

  get isLong(): boolean {
    return this.count >= this.limit;
  }

  get isOutage(): boolean {
    return this.isLong && this.culprit === -1;
  }

  add(item: number | string): void {
    this.culprit = this.count++ === 0 || this.culprit === item ? item : -1;
  }

  end(): void {
    this.count = 0;
  }
}

export class Breaker<T> implements Hold {
  isOpen = false;
  private readonly failures: FailureRun;
  /** Runs until the next trial is due. */
  private pause: Unsubscribable | undefined;
  /** The waits that this run's failures have named. */
  private readonly named = new Set<Unsubscribable>();

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly options: BreakerOptions,
    /** Tells items apart. A store must, as it gives an item a new index at each delivery. */
    private readonly identify: (slot: SlotView<T>) => number | string = (slot) =>
      slot.attempt.index,
  ) {
    this.failures = new FailureRun(options.failures);
    consumer.onStop(() => this.close());
  }

  get wantsFresh(): boolean {
    return this.isOpen || this.failures.isLong;
  }

  holds(): boolean {
    return this.isOpen && (this.pause !== undefined || this.named.size > 0);
  }

  /** An attempt starts. The next trial does not wait for this one, which may hang. */
  begin(): void {
    if (this.isOpen) this.open();
  }

  succeeded(isTrial: boolean): void {
    if (isTrial || !this.isOpen) this.close();
  }

  failed(slot: SlotView<T>, isTrial: boolean, namedMs: number | undefined): void {
    if (namedMs) {
      const wait = this.consumer.after(namedMs, () => this.named.delete(wait));
      this.named.add(wait);
    }
    this.failures.add(this.identify(slot));
    if (this.isOpen ? isTrial : this.failures.isOutage) this.open();
  }

  /** A trial has told nothing about the outage, so another need not wait. */
  endPause(): void {
    this.pause?.unsubscribe();
    this.pause = undefined;
  }

  private open(): void {
    this.isOpen = true;
    this.endPause();
    this.pause = this.consumer.after(this.options.openMs, () => this.endPause());
  }

  private close(): void {
    this.isOpen = false;
    this.failures.end();
    this.endPause();
    if (this.named.size === 0) return;
    for (const wait of this.named) wait.unsubscribe();
    this.named.clear();
  }
}

/** Tells the breaker how each attempt went, and keeps a failed trial from the layers around it. */
export class BreakerLayer<T> extends Repeater<T> {
  private isTrial = false;
  /** Its items have failed in a batch that has otherwise succeeded, which is no outage. */
  private isSplitOff = false;

  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    attempts: AttemptQueue<T>,
    private readonly breaker: Breaker<T>,
    private readonly retry: Partial<RetryOptions> = {},
  ) {
    super(slot, outer, makeInner, attempts);
  }

  override start(handler: Work): void {
    this.isTrial = this.breaker.isOpen;
    this.isSplitOff = this.slot.ownErrors !== undefined;
    if (!this.isSplitOff) this.breaker.begin();
    super.start(handler);
  }

  override resolved(value: unknown): void {
    this.finished([value]);
  }

  override finished(results?: unknown[]): void {
    this.breaker.succeeded(this.isTrial);
    super.finished(results);
  }

  override failed(error: unknown): void {
    if (this.isSplitOff) return super.failed(error);
    const { slot, breaker, retry, isTrial } = this;
    const { number } = slot.attempt;
    const counts = isWorthRetrying(slot.host, retry, error, number);
    const namedMs = counts ? namedDelay(slot.host, retry, error, number) : undefined;
    if (!slot.isBusy) return;
    if (counts) breaker.failed(slot, isTrial, namedMs);
    else if (isTrial) breaker.endPause();
    if (counts && isTrial) this.repeat(error, number, true, namedMs);
    else super.failed(error);
  }
}
