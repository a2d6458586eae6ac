import type { Unsubscribable } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import type { CallListener, CallMaker, Late, Task, Work } from '../engine/task.js';
import { checkCount, checkDuration, checkKeys } from '../support/checks.js';
import { isWorthRetrying, type RetryOptions } from './retry.js';
import { Repeater, type Brake, type Turnstile } from './turnstile.js';

/**
 * After `failures` failed attempts in a row, on more than one item, the breaker opens: nothing
 * starts but one trial each `openMs`. A trial that succeeds closes it. One that fails spends no
 * attempt, unless `retry.when` rejects its error, and the next trial is another item's.
 *
 * It tells an outage from a bad item by comparing items. If only one can start, as under a single
 * key, it stays closed. If all that can start are hopeless, they are tried until a good one comes,
 * so have `retry.when` reject what no retry can mend. Set `timeoutMs`, or a trial that hangs keeps
 * it open. A stop does not close it.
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
    return this.count >= this.limit && this.culprit === -1;
  }

  add(item: number | string): void {
    this.culprit = this.count++ === 0 || this.culprit === item ? item : -1;
  }

  end(): void {
    this.count = 0;
  }
}

export class Breaker<T> implements Brake {
  private state: 'closed' | 'open' | 'ready' | 'trying' = 'closed';
  private readonly failures: FailureRun;
  private timer: Unsubscribable | undefined;

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly options: BreakerOptions,
    /** Tells items apart. A store must, as it gives an item a new index at each delivery. */
    private readonly identify: (task: Task<T>) => number | string = (task) => task.attempt.index,
  ) {
    this.failures = new FailureRun(options.failures);
    consumer.onStop(() => this.timer?.unsubscribe());
  }

  get isOpen(): boolean {
    return this.state !== 'closed';
  }

  get wantsFresh(): boolean {
    return this.isOpen;
  }

  holds(): boolean {
    return this.state === 'open' || this.state === 'trying';
  }

  /** An attempt starts. @returns Whether it is a trial. */
  begin(): boolean {
    if (this.state !== 'ready') return false;
    this.state = 'trying';
    return true;
  }

  succeeded(isTrial: boolean): void {
    this.failures.end();
    if (isTrial) this.state = 'closed';
  }

  failed(task: Task<T>): void {
    if (this.isOpen) return;
    this.failures.add(this.identify(task));
    if (this.failures.isLong) this.open();
  }

  open(): void {
    this.state = 'open';
    if (this.consumer.isStopped) return;
    this.timer = this.consumer.after(this.options.openMs, () => (this.state = 'ready'));
  }
}

/** Tells the breaker how each attempt went, and keeps a failed trial from the layers around it. */
export class Trial<T> extends Repeater<T> {
  private isTrial = false;

  constructor(
    task: Task<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    turnstile: Turnstile<T>,
    private readonly breaker: Breaker<T>,
    private readonly retry: Partial<RetryOptions> = {},
  ) {
    super(task, outer, makeInner, turnstile);
  }

  override start(handler: Work): void {
    this.isTrial = this.breaker.begin();
    super.start(handler);
  }

  override stop(reason: unknown, late: Late): void {
    if (this.endTrial()) this.breaker.open();
    super.stop(reason, late);
  }

  override resolved(value: unknown): void {
    this.finished([value]);
  }

  override finished(results?: unknown[]): void {
    this.breaker.succeeded(this.endTrial());
    super.finished(results);
  }

  override failed(error: unknown): void {
    const { task } = this;
    const { number } = task.attempt;
    if (this.endTrial()) {
      this.breaker.open();
      const goesOn = isWorthRetrying(task.host, this.retry, error, number);
      if (!task.isBusy) return;
      if (goesOn) return this.repeat(error, number, true);
    }
    this.breaker.failed(task);
    super.failed(error);
  }

  private endTrial(): boolean {
    const { isTrial } = this;
    this.isTrial = false;
    return isTrial;
  }
}
