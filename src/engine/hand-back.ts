import type { Unsubscribable } from 'rxjs';
import { deadline } from '../support/clock.js';
import { isPlanned } from '../support/errors.js';
import { attend } from '../support/user-code.js';
import { fileUnder, type Abandoned } from './abandoned.js';
import type { Buffer } from './buffer.js';
import { batchOf, type Entry } from './entry.js';
import type { Leftovers, StagePlan } from './interfaces.js';
import type { Supervisor } from './supervisor.js';
import type { Ledger } from './ledger.js';

interface HandBackOwner<T> {
  readonly plan: StagePlan<T>;
  readonly ledger: Ledger<T>;
  readonly buffer: Buffer<T>;
  readonly supervisor: Supervisor | undefined;
  readonly isClosed: boolean;
  await(handBack: HandBack<T>): void;
  forget(handBack: HandBack<T>): boolean;
  inside(work: () => void): void;
  report(callback: string, error: unknown): void;
}

/** A stream goes on after a failed job or claim, so those that nobody takes could fill the heap. */
const MAX_FAILED = 100;

/** Keeps what a stage has handed back, for the report and for a queue's `abort`. */
export class ReturnedItems<T> implements Leftovers<T> {
  count = 0;
  readonly untaken: Abandoned<T>[] = [];
  readonly reported: Abandoned<T>[] = [];

  keep(items: Abandoned<T>[], areTaken: boolean, isClosed: boolean, isTrouble: boolean): void {
    for (const item of items) {
      if (isTrouble) this.count++;
      if (item.state === 'failed' && !isClosed && this.untaken.length >= MAX_FAILED) continue;
      if (!areTaken) this.untaken.push(item);
      if (!areTaken || isClosed) this.reported.push(item);
    }
  }

  /** An operator before the stage threw on this value, or caused a stop. It is no `T`, so `onAbandon` cannot have it. */
  keepRejected(value: unknown, error: unknown): void {
    const item = { item: value as T, state: 'failed', error } as const;
    this.count++;
    this.reported.push(item);
    fileUnder(error, () => [item]);
  }
}

/** Gathers the items that one abort, failure or unsubscription leaves, and returns them together. */
export class HandBack<T> {
  private state: 'gathering' | 'hurried' | 'waiting' | 'delivered' = 'gathering';
  private readonly gathered: [place: number, item: Abandoned<T>][] = [];
  /** Work that cannot be stopped, only waited for: a way to add its items as they stand, and those. */
  private readonly pendingWork = new Map<() => void, Entry<T> | undefined>();
  private readonly timers: Unsubscribable[] = [];
  private items: Abandoned<T>[] = [];
  /** Whether each item has an acknowledger, which hears of its return. */
  private areAnswered = true;

  constructor(
    private readonly stage: HandBackOwner<T>,
    private readonly returns: ReturnedItems<T>,
    readonly reason: unknown,
  ) {
    stage.await(this);
  }

  add(entry: Entry<T>, abandoned: Abandoned<T>): void {
    const { ledger } = this.stage;
    this.gathered.push([entry.place, abandoned]);
    this.areAnswered &&= entry.ack !== undefined;
    entry.ack?.handedBack();
    if (abandoned.state === 'failed') ledger.settle(entry, 'failed', abandoned.error);
    else ledger.settle(entry, 'abandoned', this.reason);
  }

  addQueued(): void {
    for (let entry; (entry = this.stage.buffer.takeOldest());) {
      this.add(entry, { item: entry.item, state: 'queued' });
    }
  }

  /** @returns What to call when the work has ended. */
  waitFor(giveUp: () => void, entries?: Entry<T>): () => void {
    this.pendingWork.set(giveUp, entries);
    return () => {
      this.pendingWork.delete(giveUp);
      if (this.state === 'waiting' && this.pendingWork.size === 0) this.deliver();
    };
  }

  /** Everything is gathered. Under a `Shutdown`, pending promises now get so long to settle. */
  close(limitMs = this.stage.supervisor?.settleMs): void {
    const isEmpty = this.gathered.length + this.pendingWork.size === 0;
    if (!isEmpty && this.reason !== undefined) fileUnder(this.reason, this.read);
    if (limitMs === undefined || this.pendingWork.size === 0 || this.state !== 'gathering') {
      return void this.deliver();
    }
    this.state = 'waiting';
    this.limit(limitMs);
  }

  /** Cuts a longer wait down to the time that interrupted work gets. */
  shorten(): void {
    const { supervisor } = this.stage;
    if (this.state === 'waiting' && supervisor) this.limit(supervisor.settleMs);
  }

  /** Delivers now or, if user code has cut in while items are being gathered, right after that. */
  hurry(): Abandoned<T>[] {
    if (this.state === 'gathering') this.state = 'hurried';
    return this.state === 'waiting' ? this.deliver() : [];
  }

  /** Stops waiting, and gives the items to `onAbandon`. */
  deliver(): Abandoned<T>[] {
    if (this.state === 'delivered') return [];
    const { stage } = this;
    const { onAbandon } = stage.plan;
    this.state = 'delivered';
    stage.inside(() => {
      for (const timer of this.timers) timer.unsubscribe();
      for (const giveUp of this.pendingWork.keys()) giveUp();
      this.pendingWork.clear();
      this.items = this.read();
      if (!onAbandon || this.items.length === 0) return void this.conclude(false);
      attend(
        () => onAbandon([...this.items]),
        () => stage.inside(() => this.conclude(true)),
        (error) => {
          stage.report('onAbandon', error);
          stage.inside(() => this.conclude(false));
        },
      );
    });
    return this.items;
  }

  /** It is waited for no longer. @returns Whether `onAbandon` is still at work. */
  giveUp(): boolean {
    this.deliver();
    return this.conclude(false);
  }

  private readonly read = (): Abandoned<T>[] => {
    const pending = [...this.pendingWork.values()].flatMap(batchOf);
    const running = pending.map(({ place, item }) => [place, { item, state: 'running' }] as const);
    return [...this.gathered, ...running].sort(([a], [b]) => a - b).map(([, item]) => item);
  };

  private limit(limitMs: number): void {
    const { after } = this.stage.supervisor as Supervisor;
    this.timers.push(deadline(after, limitMs, () => this.deliver()));
  }

  private conclude(areTaken: boolean): boolean {
    const { stage } = this;
    if (!stage.forget(this)) return false;
    // Work that is still running was no part of any plan.
    const isOver = this.items.every(({ state }) => state !== 'running');
    const plan = isOver && isPlanned(this.reason) ? this.reason : undefined;
    if (plan && (areTaken || this.areAnswered)) return true;
    this.returns.keep(this.items, areTaken, stage.isClosed, plan?.needsTaker ?? true);
    return true;
  }
}
