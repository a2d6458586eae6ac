import type { Unsubscribable } from 'rxjs';
import { deadline } from '../support/clock.js';
import { attend } from '../support/user-code.js';
import type { Abandoned } from './abandoned.js';
import type { Entry } from './entry.js';
import type { Leftovers, StagePlan, Supervisor } from './faces.js';
import type { Ledger } from './ledger.js';

/** Something that a stage waits for before it ends. */
export interface Chore {
  /** It is waited for no longer. @returns The name of the callback that is still at work, if any. */
  giveUp(): string | void;
}

interface Owner<T> {
  readonly plan: StagePlan<T>;
  readonly ledger: Ledger<T>;
  readonly supervisor: Supervisor | undefined;
  readonly isClosed: boolean;
  await(chore: Chore): void;
  excuse(chore: Chore): boolean;
  inside(work: () => void): void;
  report(callback: string, error: unknown): void;
}

/** Keeps what a stage has handed back, for the report and for a queue's `abort`. */
export class Returns<T> implements Leftovers<T> {
  count = 0;
  readonly untaken: Abandoned<T>[] = [];
  readonly reported: Abandoned<T>[] = [];

  keep(items: Abandoned<T>[], areTaken: boolean, isClosed: boolean): void {
    for (const item of items) {
      this.count++;
      if (!areTaken) this.untaken.push(item);
      if (!areTaken || isClosed) this.reported.push(item);
    }
  }
}

/** Gathers the items that one abort, failure or unsubscription leaves, and returns them together. */
export class HandBack<T> implements Chore {
  private state: 'gathering' | 'hurried' | 'waiting' | 'delivered' = 'gathering';
  private readonly gathered: [place: number, item: Abandoned<T>][] = [];
  /** Work that cannot be stopped, only waited for, each as a way to add its items as they stand. */
  private readonly stragglers = new Set<() => void>();
  private timer: Unsubscribable | undefined;
  private items: Abandoned<T>[] = [];

  constructor(
    private readonly stage: Owner<T>,
    private readonly returns: Returns<T>,
    readonly reason: unknown,
  ) {
    stage.await(this);
  }

  add(entry: Entry<T>, abandoned: Abandoned<T>): void {
    const { ledger } = this.stage;
    this.gathered.push([entry.place, abandoned]);
    ledger.tell('handedBack', entry);
    if (abandoned.state === 'failed') ledger.settle(entry, 'failed', abandoned.error);
    else ledger.settle(entry, 'abandoned', this.reason);
  }

  /** @returns What to call when the work has ended. */
  waitFor(giveUp: () => void): () => void {
    this.stragglers.add(giveUp);
    return () => {
      this.stragglers.delete(giveUp);
      if (this.state === 'waiting' && this.stragglers.size === 0) this.deliver();
    };
  }

  /** Everything is gathered. Under a `Shutdown`, stragglers now get their time to settle. */
  close(): void {
    const { supervisor } = this.stage;
    if (supervisor && this.stragglers.size > 0 && this.state === 'gathering') {
      this.state = 'waiting';
      this.timer = deadline(supervisor.after, supervisor.settleMs, () => this.deliver());
    } else this.deliver();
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
      this.timer?.unsubscribe();
      for (const giveUp of this.stragglers) giveUp();
      this.items = this.gathered.sort(([a], [b]) => a - b).map(([, item]) => item);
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

  giveUp(): string | void {
    this.deliver();
    if (this.conclude(false)) return 'onAbandon';
  }

  private conclude(areTaken: boolean): boolean {
    const isFirst = this.stage.excuse(this);
    if (isFirst) this.returns.keep(this.items, areTaken, this.stage.isClosed);
    return isFirst;
  }
}
