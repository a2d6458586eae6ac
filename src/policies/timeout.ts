import { noop, type Unsubscribable } from 'rxjs';
import type {
  CallListener,
  CallMaker,
  LateListener,
  SlotView,
  Work,
} from '../engine/call-interfaces.js';
import { deadline, now } from '../support/clock.js';
import { HandlerTimeoutError } from '../support/errors.js';
import { Layer } from './layer.js';

/** Fails an attempt that takes too long. The time that its results wait to be read does not count. */
export class Timeout<T> extends Layer<T> {
  private timer: Unsubscribable | undefined;
  private endsAt = 0;
  /** The time that is left, while the attempt waits to be read. */
  private leftMs: number | undefined;

  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly limitMs: number,
  ) {
    super(slot, outer, makeInner);
  }

  override start(handler: Work): void {
    this.count(this.limitMs);
    super.start(handler);
  }

  override waiting(results: unknown[]): void {
    const leftMs = this.leftMs ?? Math.min(this.endsAt - now(), this.limitMs);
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

  private count(leftMs: number): void {
    const { host } = this.slot;
    this.leftMs = undefined;
    this.endsAt = now() + leftMs;
    this.timer = deadline(host.after.bind(host), leftMs, () => this.expire());
  }

  private clear(): void {
    this.timer?.unsubscribe();
    this.timer = this.leftMs = undefined;
  }

  private expire(): void {
    const error = new HandlerTimeoutError(this.slot.host.name, this.limitMs);
    this.stop(error, noop);
    // Aborting the signal runs user code, which may have ended the item.
    if (this.slot.isBusy) this.failed(error);
  }
}
