/*
 * One item, or one batch, from its start to its last result. Only the slot changes its own state.
 *
 * Invariants:
 * - `entries` are the items that count as running. Each leaves exactly once.
 * - An item is completed just before its last result is emitted, so a subscriber that leaves on
 *   that result does not get the item back.
 * - The slot keeps its worker, and its key, while a promise is pending, so `concurrency` holds.
 */
import { Fifo } from '../support/fifo.js';
import type { ListNode } from '../support/list.js';
import type { Abandoned } from './abandoned.js';
import { acknowledgerOfBatch, type Acknowledger } from './acknowledger.js';
import { Attempt } from './context.js';
import {
  batchOf,
  chained,
  type Entry,
  type EntryErrors,
  type EntryHolder,
  type Outcome,
} from './entry.js';
import type { HandBack } from './hand-back.js';
import type { Ledger } from './ledger.js';
import type { Outlet, ResultSource } from './outlet.js';
import type {
  Call,
  CallListener,
  CallMaker,
  CallHost,
  LateListener,
  Recipient,
  SlotView,
  Work,
} from './call-interfaces.js';

type SlotState =
  | 'free'
  | 'working'
  /** Between two attempts: with its worker, or parked without one. */
  | 'backing-off'
  | 'parked'
  /** Out of attempts: on its way to the dead letters, or about to end a stream. */
  | 'dead-lettering'
  | 'failed'
  /** Only its results are left to pass on. */
  | 'finished'
  /** Stopped, with a promise pending: a hand-back waits for that, or nobody does. */
  | 'stopping'
  | 'lingering';

/** What a slot needs of its consumer. */
export interface SlotOwner<T> extends CallHost {
  readonly stage: { soon(work: () => void): void };
  readonly ledger: Ledger<T>;
  readonly outlet: Outlet;
  /** A parked slot has given up its worker or, with -1, takes one again. */
  lend(workers: 1 | -1): void;
  /** The slot has no items any more. */
  vacated(): void;
  /** And nothing of its work is pending. */
  freed(slot: Slot<T>): void;
  /** Or else a promise is, which nobody waits for. */
  lingers(slot: Slot<T>): void;
  giveBackIfStopped(slot: SlotView<T>, error: unknown): boolean;
  /** An item has failed, and so does the stream, with this error. */
  fail(error: unknown): void;
  handBack(reason: unknown, gather: (handBack: HandBack<T>) => void): void;
}

export class Slot<T>
  implements SlotView<T>, CallListener, EntryHolder<T>, ResultSource, ListNode<ResultSource>
{
  previous: ResultSource | undefined = undefined;
  next: ResultSource | undefined = undefined;
  entries: Entry<T> | undefined = undefined;
  attempt: Attempt;
  /** When the work began, by the stage's `Budget`. */
  startedAt = 0;
  /** That of its items. It holds a count of that for as long as it may emit. */
  ack: Acknowledger | undefined = undefined;
  ownErrors: EntryErrors<T> | undefined = undefined;
  private state: SlotState = 'free';
  /** The error of the last attempt, once there will be no other. */
  private error: unknown = undefined;
  /** Results that wait for their turn, or for room. */
  private held: Fifo<unknown> | undefined = undefined;
  /** That of the last item to fail, whose results may still wait for their turn. */
  private failedPlace = -1;
  private wantsFetch = false;
  private recipient: Recipient | undefined = undefined;
  private onFree: (() => void) | undefined = undefined;
  private readonly outlet: Outlet;
  private readonly call: Call;

  constructor(
    readonly host: SlotOwner<T>,
    makeCall: CallMaker<T>,
  ) {
    this.attempt = new Attempt(host.stage, 1, -1);
    this.outlet = host.outlet;
    this.call = makeCall(this, this);
  }

  get isBusy(): boolean {
    return this.state !== 'free' && this.state !== 'stopping' && this.state !== 'lingering';
  }

  get isLingering(): boolean {
    return this.state === 'lingering';
  }

  get isParked(): boolean {
    return this.state === 'parked';
  }

  get isBackingOff(): boolean {
    return this.state === 'backing-off' || this.state === 'parked';
  }

  get isPending(): boolean {
    return this.call.isPending;
  }

  /** Its handler is running, and waits for nothing of the consumer's. */
  get isAtWork(): boolean {
    if (this.call.isPending) return !this.isUnsettled;
    return this.state === 'working' && this.wants === undefined;
  }

  get isAnswered(): boolean {
    return this.ack?.traits.takesFailure === true;
  }

  get isUnsettled(): boolean {
    return this.call.isUnsettled === true;
  }

  get isHolding(): boolean {
    return this.held !== undefined;
  }

  get isPaced(): boolean {
    return this.recipient?.isPaced ?? true;
  }

  get place(): number {
    return this.entries?.place ?? this.failedPlace;
  }

  get wants(): ResultSource['wants'] {
    if (this.held !== undefined) return 'room';
    if (this.state === 'finished') return 'turn';
    return this.wantsFetch ? 'time' : undefined;
  }

  fill(entries: Entry<T>, time: number): void {
    this.state = 'working';
    this.entries = entries;
    this.startedAt = time;
    if (entries.ack !== undefined || entries.next !== undefined) this.takeAck(entries);
    const { index } = entries;
    if (!this.attempt.moveOn(index)) this.attempt = new Attempt(this.host.stage, 1, index);
  }

  start(handler: Work): void {
    this.call.start(handler);
  }

  emitted(value: unknown): void {
    if (this.held !== undefined || !this.outlet.isOpenTo(this)) return this.keep([value]);
    this.tellResult(value);
    this.emit(value);
  }

  waiting(results: unknown[]): void {
    this.wantsFetch = true;
    this.keep(results);
  }

  resolved(value: unknown): void {
    const { outlet, host, ack, recipient } = this;
    if (this.held !== undefined || !outlet.isOpenTo(this)) return this.finished([value]);
    const entry = this.entries as Entry<T>;
    if (ack !== undefined) this.tellResult(value);
    if (entry.next !== undefined || !outlet.isEmpty) return this.finishWith(value);
    // What `finishWith` comes to for a single item. It saves a tenth of an item's cost.
    this.entries = this.ack = undefined;
    this.state = 'free';
    host.ledger.complete(entry);
    host.vacated();
    host.freed(this);
    outlet.emit(value, recipient, ack);
    recipient?.complete();
  }

  finished(results?: unknown[]): void {
    this.state = 'finished';
    if (results?.length) this.keep(results);
    else if (!this.outlet.has(this)) this.takeTurn();
  }

  /** A failure goes to whoever answers for the item. Only one that nobody does ends the stream. */
  failed(error: unknown): void {
    if (this.isAnswered && this.state !== 'dead-lettering') {
      if (!this.ownErrors) this.ack?.note('failed', error);
      while (this.entries !== undefined) this.failFirst(error, 'failed');
      return this.finished();
    }
    // If the dead letter has failed, the item still comes back with the handler's error.
    this.giveUp(this.state === 'dead-lettering' ? this.error : error);
    this.host.fail(error);
  }

  /** Does what it `wants`. */
  takeTurn(): void {
    const { held } = this;
    if (held !== undefined) {
      const value = held.shift();
      if (held.size === 0) this.held = undefined;
      if (this.held === undefined && this.state === 'finished') return this.finishWith(value);
      if (this.wants) this.outlet.add(this);
      this.emit(value);
    } else if (this.state === 'finished') {
      this.complete();
      this.vacate();
      this.recipient?.complete();
    } else {
      this.wantsFetch = false;
      this.call.fetch();
    }
  }

  redirect(recipient: Recipient): void {
    this.recipient = recipient;
  }

  backOff(): void {
    this.state = 'backing-off';
  }

  park(): void {
    if (this.state !== 'backing-off') return;
    this.state = 'parked';
    this.host.lend(1);
    this.host.ledger.park(this.entries, 1);
  }

  resume(attempt: number): void {
    this.unpark();
    this.state = 'working';
    this.ownErrors = undefined;
    this.attempt = new Attempt(this.host.stage, attempt, this.attempt.index);
    for (const { origin } of batchOf(this.entries)) origin?.retried();
  }

  deadLetter(error: unknown): void {
    this.state = 'dead-lettering';
    this.error = error;
  }

  giveUp(error: unknown): void {
    this.state = 'failed';
    this.error = error;
  }

  failEach(errors: EntryErrors<T>): void {
    this.ownErrors = errors;
  }

  errorOf(entry: Entry<T>, common: unknown): unknown {
    return this.ownErrors ? this.ownErrors.get(entry) : common;
  }

  failFirst(error: unknown, told: Outcome = 'completed'): void {
    this.failedPlace = this.place;
    const entry = this.shift();
    this.host.ledger.settle(entry, 'failed', this.errorOf(entry, error), told);
  }

  giveBackIfStopped(error: unknown): boolean {
    return this.isBusy && this.host.giveBackIfStopped(this, error);
  }

  abandon(reason: unknown): void {
    if (this.isBusy) this.host.handBack(reason, (handBack) => this.interrupt(handBack));
  }

  /** Takes one item out. The rest of its batch goes on. One that is being dead-lettered stays. */
  remove(entry: Entry<T>, outcome: Outcome, reason: unknown): void {
    if (!this.isBusy || this.state === 'dead-lettering' || this.state === 'failed') return;
    const { isParked } = this;
    this.unpark();
    this.entries = chained(batchOf(this.entries).filter((other) => other !== entry));
    entry.chain(undefined);
    this.host.inside(() => {
      this.host.ledger.settle(entry, outcome, reason);
      if (this.entries === undefined) this.stop(reason);
      else if (isParked) this.park();
    });
  }

  /** Gives some of its entries to a free slot. Its later results no longer answer for those. */
  moveTo(slot: Slot<T>, entries: Entry<T>[]): void {
    const { ack } = this;
    for (const entry of entries) entry.start(slot);
    this.failedPlace = this.place;
    this.entries = chained(batchOf(this.entries).filter(({ holder }) => holder === this));
    this.ack = undefined;
    if (this.entries) this.takeAck(this.entries);
    slot.fill(chained(entries) as Entry<T>, this.startedAt);
    ack?.releaseIn(this.host.stage);
  }

  /** Stops the work, and decides the state in which its items come back. */
  interrupt(handBack: HandBack<T>): void {
    const held = this.held?.toArray() ?? [];
    const { error } = this;
    const abandon = (describe: (item: T, entry: Entry<T>) => Abandoned<T>): void => {
      for (let entry; (entry = this.entries);)
        handBack.add(this.shift(), describe(entry.item, entry));
    };
    // Splicing leaves a batch's results on its first item alone.
    const withhold = (results: unknown[]): void => {
      if (results.length === 0) this.complete();
      else abandon((item) => ({ item, state: 'undelivered', results: results.splice(0) }));
    };
    const interrupted = (): void => abandon((item) => ({ item, state: 'interrupted' }));

    const failed = (): void =>
      abandon((item, entry) => ({ item, state: 'failed', error: this.errorOf(entry, error) }));
    const awaitPromise = (): LateListener => {
      const { isFollowed } = this.outlet;
      const running = (): void => abandon((item) => ({ item, state: 'running' }));
      const settled = handBack.waitFor(running, this.entries);
      this.ack?.interrupted(handBack.reason);
      return (results) => {
        for (const result of results ?? []) this.tellResult(result);
        // A late result is undelivered if more work was to follow. Else its item is completed.
        if (results) withhold(isFollowed ? [...held, ...results] : []);
        else interrupted();
        settled();
      };
    };

    this.unpark();
    switch (this.state) {
      case 'finished':
        withhold(held);
        break;
      case 'failed':
        failed();
        break;
      default:
        if (this.call.isPending) return this.stop(handBack.reason, awaitPromise());
        if (this.state === 'dead-lettering') failed();
        else interrupted();
    }
    this.stop(handBack.reason);
  }

  /** Calls back once a lingering promise has settled. */
  whenFree(onFree: () => void): void {
    this.onFree = onFree;
  }

  private takeAck(first: Entry<T>): void {
    const ack = first.next ? acknowledgerOfBatch(batchOf(first).map(({ ack }) => ack)) : first.ack;
    this.ack = ack?.retain();
  }

  private emit(value: unknown): void {
    // The slot may be stopped in the middle of the emission.
    this.outlet.emit(value, this.recipient, this.ack?.retain());
  }

  private tellResult(value: unknown): void {
    if (this.ack === undefined) return;
    for (let entry = this.entries; entry !== undefined; entry = entry.next) {
      entry.origin?.result(value);
    }
  }

  private keep(results: unknown[]): void {
    for (const result of results) this.tellResult(result);
    if (this.held) for (const result of results) this.held.push(result);
    else if (results.length > 0) this.held = new Fifo(results);
    this.outlet.add(this);
  }

  private finishWith(value: unknown): void {
    const { ack, recipient } = this;
    this.ack = undefined;
    this.complete();
    this.vacate();
    this.outlet.emit(value, recipient, ack);
    recipient?.complete();
  }

  private complete(): void {
    while (this.entries !== undefined) this.host.ledger.complete(this.shift());
  }

  private shift(): Entry<T> {
    const entry = this.entries as Entry<T>;
    this.entries = entry.next;
    entry.chain(undefined);
    return entry;
  }

  private unpark(): void {
    if (this.state !== 'parked') return;
    this.state = 'backing-off';
    this.host.lend(-1);
    this.host.ledger.park(this.entries, -1);
  }

  private stop(reason: unknown, late?: LateListener): void {
    if (this.state === 'finished') return this.vacate();
    const { isPending } = this.call;
    this.leaveOutlet();
    if (late) this.state = 'stopping';
    this.call.stop(reason, (results) => {
      late?.(results);
      this.free();
    });
    if (!isPending) this.free();
  }

  private vacate(): void {
    this.leaveOutlet();
    this.free();
  }

  private leaveOutlet(): void {
    this.state = 'lingering';
    this.held = this.error = this.ownErrors = undefined;
    this.wantsFetch = false;
    this.outlet.remove(this);
    this.host.vacated();
    const { ack } = this;
    if (ack === undefined) return;
    this.ack = undefined;
    ack.releaseIn(this.host.stage);
  }

  private free(): void {
    if (this.call.isPending) return this.linger();
    this.state = 'free';
    this.host.freed(this);
    this.onFree?.();
  }

  /** A promise that has timed out goes on after its item has been dead-lettered. */
  private linger(): void {
    this.call.stop(undefined, () => this.free());
    this.host.lingers(this);
  }
}
