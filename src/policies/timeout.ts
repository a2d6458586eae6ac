import { noop } from 'rxjs';
import type {
  CallListener,
  CallMaker,
  LateListener,
  SlotView,
  Work,
} from '../engine/call-interfaces.js';
import { HandlerTimeoutError } from '../support/errors.js';
import { Layer } from './layer.js';
import type { Countdown, TimeoutTimer } from './timeout-timer.js';

/** Fails an attempt that takes too long. The time that its results wait to be read does not count. */
export class Timeout<T> extends Layer<T> implements Countdown {
  previous: Countdown | undefined = undefined;
  next: Countdown | undefined = undefined;
  endsAt = 0;
  round = 0;
  /** The time that is left, while the attempt waits to be read. */
  private leftMs: number | undefined = undefined;

  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly timer: TimeoutTimer,
  ) {
    super(slot, outer, makeInner);
  }

  override start(handler: Work): void {
    this.count(this.timer.limitMs);
    super.start(handler);
  }

  override waiting(results: unknown[]): void {
    const leftMs = this.leftMs ?? this.timer.leftMsOf(this);
    this.clear();
    this.leftMs = leftMs;
    super.waiting(results);
  }

  override fetch(): void {
    const { leftMs } = this;
    if (leftMs === undefined) return;
    if (leftMs < 0) return this.expire();
    this.count(leftMs);
    super.fetch();
  }

  override stop(reason: unknown, late: LateListener): void {
    this.clear();
    this.timer.stopIfIdle();
    super.stop(reason, late);
  }

  override resolved(value: unknown): void {
    this.clear();
    super.resolved(value);
  }

  override finished(results?: unknown[]): void {
    this.clear();
    super.finished(results);
  }

  override failed(error: unknown): void {
    this.clear();
    super.failed(error);
  }

  expire(): void {
    const error = new HandlerTimeoutError(this.slot.host.name, this.timer.limitMs);
    this.stop(error, noop);
    // Aborting the signal runs user code, which may have ended the item.
    if (this.slot.isBusy) this.failed(error);
  }

  private count(leftMs: number): void {
    this.clear();
    this.timer.add(this, leftMs);
  }

  private clear(): void {
    this.timer.remove(this);
    this.leftMs = undefined;
  }
}
