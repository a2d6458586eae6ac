/*
 * The sending side of a queue: who may send, who waits, and when the stage closes.
 *
 * Invariants:
 * - Waiters are served first come, first served, and nobody passes them: `offer` hears 'full'.
 * - Every waiter settles exactly once, and is out of the list before it hears of it.
 * - While closing, only open handles may send. The stage closes when the last is released and the
 *   sends that they began are through.
 */
import type { Unsubscribable } from 'rxjs';
import { deadline } from '../support/clock.js';
import type { Turn } from '../engine/demand.js';
import { QueueClosedError, QueueFullError } from '../support/errors.js';
import type { Entry } from '../engine/ledger.js';
import { List, type Link } from '../support/list.js';
import { offer } from '../engine/overflow.js';
import type { Stage } from '../engine/stage.js';
import { checkWaitOptions, onAbort, type WaitOptions } from './waiting.js';

/** A producer's right to send while the queue is closing. */
export interface Handle {
  name: string;
  /** Ends the sending of a handle that has work of its own, if the queue closes under it. */
  cut?: () => void;
}

/** A `put` or, without an entry, a `reserve`. */
export interface Waiter<T> extends Link<Waiter<T>> {
  entry: Entry<T> | undefined;
  handle: Handle | undefined;
  resolve: () => void;
  reject: (error: unknown) => void;
  limits: Unsubscribable[] | undefined;
}

export class Gate<T> {
  readonly handles = new Set<Handle>();
  waiting = 0;
  private readonly waiters = new List<Waiter<T>>();
  private isClosing = false;
  private isClosed = false;
  /** All waiters share one place in the demand's line, where they take turns with the feeds. */
  private readonly turn: Turn = {
    previous: undefined,
    next: undefined,
    listener: () => this.serve(),
  };

  constructor(
    readonly stage: Stage<T>,
    private readonly maxWaiting: number,
    readonly makeEntry: (item: T) => Entry<T>,
  ) {}

  isOpenTo(handle: Handle | undefined): boolean {
    return handle === undefined ? !this.isClosing : this.handles.has(handle);
  }

  /** Makes an item's entry. If that throws, the item is refused. */
  measure(item: T): Entry<T> {
    try {
      return this.makeEntry(item);
    } catch (error) {
      this.refuse();
      throw error;
    }
  }

  refuse(): void {
    this.stage.ledger.refuse();
    this.stage.run();
  }

  offer(item: T, handle: Handle | undefined): 'accepted' | 'full' | 'closed' {
    if (this.isOpenTo(handle)) {
      const entry = this.measure(item);
      const wouldPass = this.waiting > 0 && !this.stage.isFull;
      if (!wouldPass && offer(this.stage, entry)) return 'accepted';
    }
    this.refuse();
    return this.isOpenTo(handle) ? 'full' : 'closed';
  }

  /** Accepts an entry, or reserves a place, if that needs no wait. */
  tryAdmit(entry: Entry<T> | undefined, handle: Handle | undefined): boolean {
    if (this.waiting > 0 || !this.isOpenTo(handle) || !this.stage.demand.hasRoom) return false;
    this.admit(entry);
    this.stage.run();
    return true;
  }

  /** Admits when there is room, or rejects. @returns The waiter, to `cancel` it. */
  wait(
    entry: Entry<T> | undefined,
    handle: Handle | undefined,
    options: WaitOptions | undefined,
    resolve: () => void,
    reject: (error: unknown) => void,
  ): Waiter<T> {
    const waiter = {
      previous: undefined,
      next: undefined,
      entry,
      handle,
      resolve,
      reject,
      limits: undefined,
    };
    if (options) checkWaitOptions(options);
    if (options?.signal?.aborted) this.reject(waiter, options.signal.reason);
    else if (this.tryAdmit(entry, handle)) resolve();
    else if (!this.isOpenTo(handle)) this.reject(waiter, this.closedError(waiter));
    else if (this.waiting >= this.maxWaiting) {
      this.reject(
        waiter,
        this.fullError(
          waiter,
          `${this.waiting} senders wait already (maxWaiting). Await each put.`,
        ),
      );
    } else this.enlist(waiter, options);
    return waiter;
  }

  cancel(waiter: Waiter<T>, error?: unknown): void {
    if (!this.waiters.has(waiter)) return;
    this.remove(waiter);
    this.reject(waiter, error);
    this.closeIfReleased();
  }

  open(handle: Handle): void {
    if (!this.isClosed) this.handles.add(handle);
  }

  release(handle: Handle): void {
    if (this.handles.delete(handle)) this.closeIfReleased();
  }

  close(afterProducers: boolean): void {
    const outer = this.stage.enter();
    const cut = afterProducers ? [] : [...this.handles];
    this.isClosing = this.stage.draining = true;
    this.isClosed ||= !afterProducers;
    for (const handle of cut) this.handles.delete(handle);
    for (const handle of cut) handle.cut?.();
    for (const waiter of this.waiters.toArray()) {
      if (!afterProducers || !waiter.handle) this.cancel(waiter, this.closedError(waiter));
    }
    this.closeIfReleased();
    this.stage.leave(outer);
  }

  private enlist(waiter: Waiter<T>, options: WaitOptions | undefined): void {
    this.waiters.push(waiter);
    this.waiting++;
    if (options) {
      const { signal, timeoutMs } = options;
      const expire = (): void =>
        this.cancel(
          waiter,
          this.fullError(waiter, `No room came in ${timeoutMs} ms. Try again later.`),
        );
      waiter.limits = [];
      if (signal) waiter.limits.push(onAbort(signal, () => this.cancel(waiter, signal.reason)));
      if (timeoutMs !== undefined)
        waiter.limits.push(deadline(this.stage.after, timeoutMs, expire));
    }
    this.stage.demand.join(this.turn);
    // Only the count of waiters has changed.
    if (this.stage.ledger.isWatched) this.stage.run();
  }

  private serve(): boolean {
    const waiter = this.waiters.first;
    if (waiter !== undefined) {
      this.remove(waiter);
      this.admit(waiter.entry);
      waiter.resolve();
      this.closeIfReleased();
    }
    return this.waiting > 0;
  }

  private admit(entry: Entry<T> | undefined): void {
    if (entry === undefined) this.stage.ledger.reserve(1);
    else this.stage.accept(entry);
  }

  private remove(waiter: Waiter<T>): void {
    this.waiters.remove(waiter);
    this.waiting--;
    if (waiter.limits) for (const limit of waiter.limits) limit.unsubscribe();
  }

  private reject(waiter: Waiter<T>, error: unknown): void {
    if (waiter.entry) this.stage.ledger.refuse();
    waiter.reject(error);
    this.stage.run();
  }

  private closeIfReleased(): void {
    if (!this.isClosing || this.handles.size > 0 || this.waiting > 0) return;
    this.isClosed = true;
    this.stage.close();
  }

  private closedError({ entry }: Waiter<T>): Error {
    return new QueueClosedError(this.stage.name, entry?.item);
  }

  private fullError({ entry }: Waiter<T>, advice: string): Error {
    return new QueueFullError(this.stage.name, entry?.item, advice);
  }
}
