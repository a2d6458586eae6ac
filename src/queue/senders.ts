/*
 * The sending side of a queue: who may send, who waits, and when the stage closes.
 *
 * Invariants:
 * - Room goes to the waiters first come, first served, and nobody passes them: `offer` hears 'full'.
 *   A waiter whose group has its turn needs no room, since its item starts at once.
 * - Every waiter settles exactly once, and is out of the list before it hears of it.
 * - While closing, only open handles may send. The stage closes when the last is released and the
 *   sends that they began are through. The handlers of other stages share one, for follow-up work.
 */
import type { Unsubscribable } from 'rxjs';
import { deadline } from '../support/clock.js';
import { stageOfSignal } from '../engine/context.js';
import { turnFor } from '../engine/demand.js';
import { QueueClosedError, QueueFullError } from '../support/errors.js';
import type { Entry, Origin } from '../engine/entry.js';
import { List, type ListNode } from '../support/list.js';
import type { Fillable } from '../engine/interfaces.js';
import type { Groups } from '../policies/groups.js';
import { checkWaitOptions, onAbort, type WaitOptions } from './waiting.js';

const OWN_QUEUE =
  'A handler that sends to its own queue could keep a drain from ending. To allow it, take a queue.producer(name) handle before the stop, send through that, and release it when done.';

/** A producer's right to send while the queue is closing. */
export interface Handle {
  name: string;
  /** Ends the sending of a handle that has work of its own, if the queue closes under it. */
  cut?: (reason: unknown) => void;
}

/** A `put` or, without an entry, a `reserve`. */
export interface Waiter<T> extends ListNode<Waiter<T>> {
  entry: Entry<T> | undefined;
  handle: Handle | undefined;
  resolve: () => void;
  reject: (error: unknown) => void;
  limits: Unsubscribable[] | undefined;
}

export class Senders<T> {
  readonly handles = new Set<Handle>();
  readonly followUps: Handle = { name: '' };
  waiting = 0;
  private readonly waiters = new List<Waiter<T>>();
  private isClosing = false;
  private isClosed = false;
  /** All waiters share one place in the demand's line, where they take turns with the feeds. */
  private readonly turn = turnFor(() => this.serve());

  /** @param keys - Under `latestBy`, the waiters of each key. A newer item must not pass them. */
  constructor(
    readonly stage: Fillable<T>,
    private readonly maxWaiting: number,
    private readonly keys: Map<unknown, Set<Waiter<T>>> | undefined,
    private readonly groups: Groups<T> | undefined,
  ) {}

  /** The names of the handles that users hold. */
  get producers(): string[] {
    return [...this.handles].filter((handle) => handle !== this.followUps).map(({ name }) => name);
  }

  /** Those of them that wait for room. */
  get blocked(): string[] {
    const { isFull, counts } = this.stage;
    const waiting = new Set(this.waiters.toArray().map(({ handle }) => handle?.name));
    for (const { name, cut } of this.handles)
      if (cut && isFull && counts.queued > 0) waiting.add(name);
    return this.producers.filter((name) => waiting.has(name));
  }

  isOpenTo(handle: Handle | undefined): boolean {
    if (handle === this.followUps && !this.isClosing) return true;
    return handle === undefined ? !this.isClosing : !this.isClosed && this.handles.has(handle);
  }

  /** Makes an item's entry. If that throws, the item is refused. */
  measure(item: T, origin?: Origin): Entry<T> {
    try {
      return this.stage.measure(item, origin);
    } catch (error) {
      this.refuse(item);
      throw error;
    }
  }

  refuse(item: T): void {
    this.stage.refuse(item);
    this.stage.run();
  }

  offer(item: T, handle: Handle | undefined): 'accepted' | 'full' | 'closed' {
    if (this.isOpenTo(handle)) {
      const entry = this.measure(item);
      const isFirst = this.waiting === 0;
      const wouldPass = !isFirst && !this.stage.isFull && !this.stage.replaces(entry);
      if (!wouldPass && !this.isBehind(entry) && this.stage.offer(entry, isFirst))
        return 'accepted';
    }
    this.refuse(item);
    return this.isOpenTo(handle) ? 'full' : 'closed';
  }

  /** Accepts an entry, or reserves a place, if that needs no wait. */
  tryAdmit(entry: Entry<T> | undefined, handle: Handle | undefined): boolean {
    if (!this.isOpenTo(handle)) return false;
    const hasRoom = this.waiting === 0 && this.stage.demand.hasRoom;
    if (!hasRoom && !(this.replaces(entry) && !this.isBehind(entry))) return false;
    this.admit(entry);
    return true;
  }

  /** Admits when there is room, or rejects. @returns The waiter, to `cancel` it. */
  wait(
    entry: Entry<T> | undefined,
    sender: Handle | undefined,
    options: WaitOptions | undefined,
    resolve: () => void,
    reject: (error: unknown) => void,
  ): Waiter<T> {
    if (options) checkWaitOptions(options);
    const handle = sender ?? this.handleFor(options?.signal);
    const waiter = {
      previous: undefined,
      next: undefined,
      entry,
      handle,
      resolve,
      reject,
      limits: undefined,
    };
    if (options?.signal?.aborted) this.reject(waiter, options.signal.reason);
    else if (this.tryAdmit(entry, handle)) resolve();
    else if (!this.isOpenTo(handle)) this.reject(waiter, this.closedError(waiter, options?.signal));
    else if (this.waiting >= this.maxWaitingFor(entry)) {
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
    this.remove(waiter, false);
    this.reject(waiter, error);
    this.closeIfReleased();
  }

  open(handle: Handle): void {
    if (!this.isClosed) this.handles.add(handle);
  }

  release(handle: Handle): void {
    if (this.handles.delete(handle)) this.closeIfReleased();
  }

  close(afterProducers: boolean, reason?: unknown): void {
    const outer = this.stage.enter();
    this.isClosing = true;
    this.stage.expectNoMore();
    this.isClosed ||= !afterProducers;
    // One by one, so that a call from inside a `cut` finishes the list before it closes the stage.
    for (const handle of afterProducers ? [] : this.handles) {
      this.handles.delete(handle);
      handle.cut?.(reason);
    }
    for (const waiter of this.waiters.toArray()) {
      if (!afterProducers || !waiter.handle) this.cancel(waiter, this.closedError(waiter));
    }
    this.closeIfReleased();
    this.stage.leave(outer);
  }

  /** A handler that fills its own queue would keep a drain from ever ending. */
  private handleFor(signal: AbortSignal | undefined): Handle | undefined {
    const stage = signal && stageOfSignal(signal);
    return stage && stage !== this.stage ? this.followUps : undefined;
  }

  /** The first sender of a group has a second allowance, so that a flood does not get it refused. */
  private maxWaitingFor(entry: Entry<T> | undefined): number {
    return entry && this.groups?.hasSender(entry) === false ? 2 * this.maxWaiting : this.maxWaiting;
  }

  private enlist(waiter: Waiter<T>, options: WaitOptions | undefined): void {
    this.waiters.push(waiter);
    this.count(waiter, 1);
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
    const { entry } = waiter;
    if (entry && this.groups) {
      const mayStart = (): boolean => !this.replaces(entry) && !this.isBehind(entry, waiter);
      this.groups.senderCame(entry, { mayStart, accept: () => this.serveInTurn(waiter) });
    }
    this.stage.demand.join(this.turn);
    // Otherwise nothing has changed for the stage.
    if (this.stage.isWatched || this.groups) this.stage.run();
  }

  /** A consumer is in the middle of taking the item, so no user code may run. */
  private serveInTurn(waiter: Waiter<T>): void {
    this.remove(waiter, true);
    this.admit(waiter.entry);
    this.stage.soon(() => {
      waiter.resolve();
      this.closeIfReleased();
    });
  }

  private serve(): boolean {
    for (let waiter = this.waiters.first; waiter !== undefined;) {
      this.remove(waiter, true);
      this.admit(waiter.entry);
      waiter.resolve();
      waiter = this.replaces(this.waiters.first?.entry) ? this.waiters.first : undefined;
    }
    this.closeIfReleased();
    return this.waiting > 0;
  }

  private replaces(entry: Entry<T> | undefined): boolean {
    return this.keys !== undefined && entry !== undefined && this.stage.replaces(entry);
  }

  private isBehind(entry: Entry<T> | undefined, own?: Waiter<T>): boolean {
    const waiters = this.keys?.get(entry?.label?.latestKey);
    return waiters !== undefined && waiters.values().next().value !== own;
  }

  private count(waiter: Waiter<T>, change: 1 | -1): void {
    const { keys } = this;
    this.waiting += change;
    if (keys === undefined || waiter.entry === undefined) return;
    const key = waiter.entry.label?.latestKey;
    const waiters = keys.get(key) ?? new Set();
    if (change > 0) keys.set(key, waiters.add(waiter));
    else if (waiters.delete(waiter) && waiters.size === 0) keys.delete(key);
  }

  private admit(entry: Entry<T> | undefined): void {
    if (entry === undefined) this.stage.reserve(1);
    else this.stage.accept(entry);
  }

  private remove(waiter: Waiter<T>, isAccepted: boolean): void {
    if (waiter.entry) this.groups?.senderLeft(waiter.entry, isAccepted);
    this.waiters.remove(waiter);
    this.count(waiter, -1);
    if (waiter.limits) for (const limit of waiter.limits) limit.unsubscribe();
  }

  private reject(waiter: Waiter<T>, error: unknown): void {
    if (waiter.entry) this.stage.refuse(waiter.entry.item);
    waiter.reject(error);
    this.stage.run();
  }

  private closeIfReleased(): void {
    if (!this.isClosing || this.handles.size > 0 || this.waiting > 0) return;
    this.isClosed = true;
    this.stage.close();
  }

  private closedError({ entry }: Waiter<T>, signal?: AbortSignal): Error {
    const isOwnHandler = signal !== undefined && stageOfSignal(signal) === this.stage;
    return new QueueClosedError(this.stage.name, entry?.item, isOwnHandler ? OWN_QUEUE : undefined);
  }

  private fullError({ entry }: Waiter<T>, advice: string): Error {
    return new QueueFullError(this.stage.name, entry?.item, advice);
  }
}
