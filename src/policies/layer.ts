import type {
  Call,
  CallListener,
  CallMaker,
  LateListener,
  SlotView,
  Work,
} from '../engine/call-interfaces.js';

/** A call around another. It passes everything through, and a policy overrides what it changes. */
export abstract class Layer<T> implements Call, CallListener {
  protected readonly inner: Call;

  constructor(
    protected readonly slot: SlotView<T>,
    protected readonly outer: CallListener,
    makeInner: CallMaker<T>,
  ) {
    this.inner = makeInner(slot, this);
  }

  get isPending(): boolean {
    return this.inner.isPending;
  }

  get isUnsettled(): boolean | undefined {
    return this.inner.isUnsettled;
  }

  start(handler: Work): void {
    this.inner.start(handler);
  }

  fetch(): void {
    this.inner.fetch();
  }

  stop(reason: unknown, late: LateListener): void {
    this.inner.stop(reason, late);
  }

  emitted(value: unknown): void {
    this.outer.emitted(value);
  }

  waiting(results: unknown[]): void {
    this.outer.waiting(results);
  }

  resolved(value: unknown): void {
    this.outer.resolved(value);
  }

  finished(results?: unknown[]): void {
    this.outer.finished(results);
  }

  failed(error: unknown): void {
    this.outer.failed(error);
  }
}
