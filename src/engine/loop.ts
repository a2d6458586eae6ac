/*
 * The moving parts of a stage, and the loop that takes items from its buffer to its consumers.
 *
 * Invariants:
 * - Every accepted item is in the buffer, in one consumer's slot, or settled in the ledger.
 * - Whatever changes a stage does so between `enter` and `leave`. Only the outermost `leave` runs
 *   the loop, so user code may re-enter freely and the stack never grows with the backlog.
 * - Between `enter` and `leave` no stage subscriber is published, so user code cannot bind to one by accident.
 */
import { after, type After } from '../support/clock.js';
import { Fifo } from '../support/fifo.js';
import type { Warning } from '../support/warning.js';
import { Buffer, type Ranking } from './buffer.js';
import { Consumers } from './consumers.js';
import { DemandLine, type Room } from './demand.js';
import type { Entry, Origin, Outcome } from './entry.js';
import type { StagePlan } from './interfaces.js';
import type { Supervisor } from './supervisor.js';
import { Ledger, type Counts } from './ledger.js';
import { replace, type Replacer } from './overflow.js';
import { Budget } from './budget.js';
import { publish, type StageSubscriber } from './stage-subscriber.js';

export abstract class Loop<T> implements Room {
  readonly name: string;
  readonly ledger: Ledger<T>;
  readonly counts: Readonly<Counts>;
  readonly buffer: Buffer<T>;
  readonly consumerSet = new Consumers<T>();
  readonly demand = new DemandLine(this);
  readonly budget = new Budget(this);
  supervisor: Supervisor | undefined = undefined;
  /** Gives each entry an acknowledger of the stage's own, around the one that it came with. */
  onAccept: ((entry: Entry<T>) => void) | undefined = undefined;
  isAnswering = false;
  /** Nothing starts while this is above 0: the stage is paused, or an abort is coming. */
  private holds = 0;
  /** Nobody in the demand's line is served while this is above 0. */
  private subscribing = 0;
  /** One item may start though the time slice is spent. */
  private isHandingOff = false;
  /** Accepts or refuses the item for which room is being made. */
  private pending: (() => void) | undefined = undefined;
  private deferred: Fifo<() => void> | undefined = undefined;
  private depth = 0;
  private isDirty = false;

  constructor(
    readonly plan: StagePlan<T>,
    ranking?: Ranking<T>,
    private readonly replacer?: Replacer<T>,
  ) {
    this.name = plan.name;
    this.ledger = new Ledger(plan.capacity, plan.maxBytes ?? Infinity, this);
    this.counts = this.ledger.counts;
    this.buffer = new Buffer(ranking);
    if (replacer) this.buffer.index(replacer);
  }

  /** More items are expected. */
  abstract get isOpen(): boolean;
  abstract report(callback: string, error: unknown): void;
  abstract advise(warning: Warning): void;
  /** There is nothing left to do for now. */
  protected abstract rest(): void;

  /** Something has changed since the loop's round began, so another follows. */
  protected get hasNews(): boolean {
    return this.isDirty;
  }

  get after(): After {
    return this.supervisor?.after ?? after;
  }

  get isFull(): boolean {
    return this.ledger.room <= 0;
  }

  get isFullTwice(): boolean {
    return this.ledger.isFullTwice;
  }

  /** Whether an item waits: in the buffer or, if it has a turn of its own, with its sender. */
  get hasWork(): boolean {
    return this.counts.queued > 0 || this.buffer.ranking?.first !== undefined;
  }

  /** Whether an item may be served before an older one, or in its place. */
  get reorders(): boolean {
    return this.buffer.ranking !== undefined || this.replacer !== undefined;
  }

  get isWatched(): boolean {
    return this.ledger.isWatched;
  }

  get isPaused(): boolean {
    return this.holds > 0;
  }

  get isEntered(): boolean {
    return this.depth > 0;
  }

  /** Makes an item's entry. An earlier item for which room is being made goes in first. */
  measure(item: T, origin?: Origin): Entry<T> {
    this.fitPending();
    return this.ledger.entryFor(item, this.plan.labelOf?.(item), origin);
  }

  replaces(entry: Entry<T>): boolean {
    const old = this.replacer?.rivalOf(entry);
    return old !== undefined && this.ledger.fitsInstead(entry, old);
  }

  /**
   * The one way in. There must be room, unless the entry replaces another.
   *
   * @param cannotWait - Its sender pushes, so it may start even if the time slice is spent.
   */
  accept(entry: Entry<T>, cannotWait = false): void {
    // A turn has just looked at the clock.
    const hasTime = this.demand.isServing || this.budget.step();
    if (entry.ack !== undefined || this.onAccept !== undefined) this.carry(entry);
    this.ledger.accept(entry, this.budget.time);
    if (this.depth === 0 && hasTime && this.startAtOnce(entry)) return;
    const old = this.replacer?.rivalOf(entry);
    if (old === undefined) this.buffer.add(entry);
    else replace(this, old, entry);
    // Inside the loop, both calls below come to this. It spares a pulled item the two of them.
    if (this.depth > 0) this.isDirty = true;
    else if (cannotWait) this.handOff();
    else this.run();
  }

  refuse(item: T): void {
    this.ledger.refuse(item);
  }

  reserve(count: 1 | -1): void {
    this.ledger.reserve(count);
    this.run();
  }

  cancel(entry: Entry<T>, reason: unknown, outcome: Outcome = 'dropped'): void {
    this.inside(() => {
      entry.holder?.remove(entry, outcome, reason);
      if (!entry.isQueued) return;
      this.buffer.remove(entry);
      this.ledger.settle(entry, outcome, reason);
    });
  }

  /**
   * Runs the loop for a sender that cannot wait. A yield would only fill the buffer under it, so
   * one item may start even if the time slice is spent.
   */
  handOff(): void {
    if (this.depth === 0) this.isHandingOff = true;
    this.run();
  }

  /** Starts what can start, and then has `fit` accept or refuse an item that found the stage full. */
  makeRoom(fit: () => void): void {
    // A paced source must not take that room, nor count on it.
    const release = this.demand.hold();
    this.pending = () => {
      fit();
      release();
    };
    this.handOff();
    this.fitPending();
  }

  /** A handler that `makeRoom` has started may send an item or end a source, which must not overtake. */
  fitPending(): void {
    const { pending } = this;
    if (pending === undefined) return;
    this.pending = undefined;
    pending();
  }

  /** Whether there is time to start an item, or to read what a handler returned. */
  mayWork(): boolean {
    return this.budget.step() || this.isHandingOff;
  }

  /** It has been refused time, and will run again in a later slice. */
  get isOutOfTime(): boolean {
    return this.budget.isWaiting && !this.mayWork();
  }

  /** Moves an entry, or a batch, that was taken from the buffer to whoever will run it. */
  start(first: Entry<T>, holder: NonNullable<Entry<T>['holder']>): void {
    this.isHandingOff = false;
    for (let entry: Entry<T> | undefined = first; entry !== undefined; entry = entry.next) {
      this.ledger.start(entry, holder);
    }
  }

  halt(): void {
    this.holds++;
  }

  /** Undoes one `halt`. */
  resume(): void {
    this.holds--;
    this.run();
  }

  /** Serves no source until `resumeServing`, so that sources that are merged start level. */
  stopServing(): void {
    this.subscribing++;
  }

  resumeServing(): void {
    this.subscribing--;
    this.run();
  }

  wanted(): void {
    if (!this.isFull) this.run();
  }

  soon(work: () => void): void {
    (this.deferred ??= new Fifo()).push(work);
    this.run();
  }

  run(): void {
    if (this.depth > 0) this.isDirty = true;
    else this.leave(this.enter());
  }

  inside(work: () => void): void {
    const outer = this.enter();
    work();
    this.leave(outer);
  }

  /** @returns What to give to `leave`. */
  enter(): StageSubscriber | undefined {
    this.depth++;
    return publish(undefined);
  }

  /** @param home - The consumer whose async context is known to be in force. */
  leave(outer: StageSubscriber | undefined, home?: object): void {
    if (this.depth > 1) this.isDirty = true;
    else if (this.counts.queued > 0 || !this.isAtRest) this.loop(home);
    this.depth--;
    if (outer !== undefined) publish(outer);
  }

  private carry(entry: Entry<T>): void {
    const ack = entry.ack?.retain();
    this.onAccept?.(entry);
    if (!ack?.traits.isCancellable || entry.origin) return;
    ack.adopt({
      isOver: () => entry.isOutside,
      isRunning: () => entry.holder !== undefined,
      cancel: (reason, outcome) => this.cancel(entry, reason, outcome),
    });
  }

  /** Whether a round of the loop would find nothing to do, given that the buffer is empty. */
  private get isAtRest(): boolean {
    const { only } = this.consumerSet;
    if (only === undefined || this.deferred !== undefined || this.isHandingOff) return false;
    if (this.demand.isWanted || this.ledger.isWatched || !this.isOpen) return false;
    return only.isReady || !only.isAlert;
  }

  /** Spares an item the buffer, and so a fifth of its cost where items come one at a time. */
  private startAtOnce(entry: Entry<T>): boolean {
    const { only } = this.consumerSet;
    if (this.counts.queued + this.holds > 1 || only === undefined || !only.isReady) return false;
    const outer = this.enter();
    only.startAtHome(entry);
    this.leave(outer);
    return true;
  }

  private loop(home: object | undefined): void {
    const { consumerSet, demand, ledger } = this;
    for (;;) {
      this.isDirty = false;
      if (this.deferred !== undefined) this.runDeferred(this.deferred);
      const { only } = consumerSet;
      const stepped =
        only === undefined
          ? consumerSet.step(this, home)
          : only.isAlert && only.step(only === home);
      if (ledger.room > 0 && demand.isWanted && this.subscribing === 0 && this.budget.step()) {
        demand.serve();
      } else if (!this.isDirty && !(stepped && (only === undefined || only.isAlert))) {
        if (!this.isOpen || ledger.isWatched) this.rest();
        if (!this.isDirty) break;
      }
    }
    this.isHandingOff = false;
  }

  private runDeferred(deferred: Fifo<() => void>): void {
    this.isAnswering = true;
    while (deferred.size > 0) deferred.shift()();
    this.isAnswering = false;
    this.deferred = undefined;
  }
}
