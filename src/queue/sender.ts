import { Observable, type ObservableInput } from 'rxjs';
import type { Entry } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import { ask } from '../support/user-code.js';
import { feed } from './feed.js';
import type { Gate, Handle } from './gate.js';
import { permit, type Permit } from './permit.js';
import { submit, submit$ } from './submit.js';
import { checkWaitOptions, type WaitOptions } from './waiting.js';

/** The ways to put items into a queue. An item that is refused stays with the caller. */
export interface Sender<T> {
  /** Accepts the item now, or says why not. Throws `ItemTooLargeError` if it can never fit. */
  offer(item: T): 'accepted' | 'full' | 'closed';
  /**
   * Waits for room, first come first served, and resolves once the item is accepted. Rejects with
   * `QueueClosedError` or `QueueFullError`, which carry the item, or with the signal's reason.
   */
  put(item: T, options?: WaitOptions): Promise<void>;
  /** `put` on subscription: emits once and completes. Unsubscribing gives up the wait. */
  put$(item: T, options?: WaitOptions): Observable<void>;
  /** Waits, as `put` does, for a place to fill later. */
  reserve(options?: WaitOptions): Promise<Permit<T>>;
  /**
   * Once subscribed, moves a source into the queue under its demand, and ends as the source does.
   * An iterable is pulled. It holds a producer handle meanwhile, so gate it with `takeUntil`. If the
   * queue is closed under it, it unsubscribes and fails with `QueueClosedError`.
   */
  feed(source: ObservableInput<T>): Observable<never>;
}

/** A named right to send, which keeps a closing queue open until it is released. */
export interface Producer<T, R = unknown> extends Sender<T> {
  /** The queue's `submit`, under this handle. */
  submit(item: T, options?: WaitOptions): Promise<R>;
  /** The queue's `submit$`, under this handle. */
  submit$(item: T, options?: WaitOptions): Observable<R>;
  /** Ends its sending. Puts that already wait keep their place. A second call does nothing. */
  release(): void;
}

const ACCEPTED = /* @__PURE__ */ Promise.resolve();

export class GateSender<T> implements Sender<T> {
  constructor(
    private readonly stage: Stage<T>,
    protected readonly gate: Gate<T>,
    protected readonly handle?: Handle,
  ) {}

  offer(item: T): 'accepted' | 'full' | 'closed' {
    return this.gate.offer(item, this.handle);
  }

  put(item: T, options?: WaitOptions): Promise<void> {
    const { gate, handle } = this;
    let entry: Entry<T>;
    try {
      entry = gate.measure(item);
    } catch (error) {
      return Promise.reject(error);
    }
    if (options === undefined && gate.tryAdmit(entry, handle)) return ACCEPTED;
    return this.waitToPut(entry, options);
  }

  put$(item: T, options: WaitOptions = {}): Observable<void> {
    const gate = this.gate;
    checkWaitOptions(options);
    return new Observable((subscriber) => {
      const accepted = (): void =>
        ask(gate.stage, 'teardown', () => {
          subscriber.next();
          subscriber.complete();
        });
      const refused = (error: unknown): void => {
        if (!subscriber.closed) ask(gate.stage, 'teardown', () => subscriber.error(error));
      };
      const waiter = gate.wait(gate.measure(item), this.handle, options, accepted, refused);
      return () => gate.cancel(waiter);
    });
  }

  reserve(options?: WaitOptions): Promise<Permit<T>> {
    return new Promise((resolve, reject) => {
      this.gate.wait(undefined, this.handle, options, () => resolve(permit(this.gate)), reject);
    });
  }

  feed(source: ObservableInput<T>): Observable<never> {
    return feed(this.stage, this.gate, this.handle, source);
  }

  private waitToPut(entry: Entry<T>, options: WaitOptions | undefined): Promise<void> {
    const { gate, handle } = this;
    return new Promise((resolve, reject) => gate.wait(entry, handle, options, resolve, reject));
  }
}

export class GateProducer<T, R> extends GateSender<T> implements Producer<T, R> {
  readonly release: () => void;

  constructor(stage: Stage<T>, gate: Gate<T>, name: string) {
    const handle = { name };
    super(stage, gate, handle);
    gate.open(handle);
    this.release = () => gate.release(handle);
  }

  submit(item: T, options?: WaitOptions): Promise<R> {
    return submit(this.gate, item, options, this.handle);
  }

  submit$(item: T, options?: WaitOptions): Observable<R> {
    return submit$(this.gate, item, options, this.handle);
  }
}
