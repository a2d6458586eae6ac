import { Observable, type ObservableInput } from 'rxjs';
import type { Entry } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import { ask } from '../support/user-code.js';
import { feed } from './feed.js';
import type { Senders, Handle } from './senders.js';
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

export class QueueSender<T> implements Sender<T> {
  constructor(
    private readonly stage: Stage<T>,
    protected readonly senders: Senders<T>,
    protected readonly handle?: Handle,
  ) {}

  offer(item: T): 'accepted' | 'full' | 'closed' {
    return this.senders.offer(item, this.handle);
  }

  put(item: T, options?: WaitOptions): Promise<void> {
    const { senders, handle } = this;
    let entry: Entry<T>;
    try {
      entry = senders.measure(item);
    } catch (error) {
      return Promise.reject(error);
    }
    if (options === undefined && senders.tryAdmit(entry, handle)) return ACCEPTED;
    return this.waitToPut(entry, options);
  }

  put$(item: T, options: WaitOptions = {}): Observable<void> {
    const senders = this.senders;
    checkWaitOptions(options);
    return new Observable((subscriber) => {
      const accepted = (): void =>
        ask(senders.stage, 'teardown', () => {
          subscriber.next();
          subscriber.complete();
        });
      const refused = (error: unknown): void => {
        if (!subscriber.closed) ask(senders.stage, 'teardown', () => subscriber.error(error));
      };
      const waiter = senders.wait(senders.measure(item), this.handle, options, accepted, refused);
      return () => senders.cancel(waiter);
    });
  }

  reserve(options?: WaitOptions): Promise<Permit<T>> {
    return new Promise((resolve, reject) => {
      this.senders.wait(
        undefined,
        this.handle,
        options,
        () => resolve(permit(this.senders)),
        reject,
      );
    });
  }

  feed(source: ObservableInput<T>): Observable<never> {
    return feed(this.stage, this.senders, this.handle, source);
  }

  private waitToPut(entry: Entry<T>, options: WaitOptions | undefined): Promise<void> {
    const { senders, handle } = this;
    return new Promise((resolve, reject) => senders.wait(entry, handle, options, resolve, reject));
  }
}

export class QueueProducer<T, R> extends QueueSender<T> implements Producer<T, R> {
  readonly release: () => void;

  constructor(stage: Stage<T>, senders: Senders<T>, name: string) {
    const handle = { name };
    super(stage, senders, handle);
    senders.open(handle);
    this.release = () => senders.release(handle);
  }

  submit(item: T, options?: WaitOptions): Promise<R> {
    return submit(this.senders, item, options, this.handle);
  }

  submit$(item: T, options?: WaitOptions): Observable<R> {
    return submit$(this.senders, item, options, this.handle);
  }
}
