import type { Unsubscribable } from 'rxjs';
import { deadline } from '../support/clock.js';
import type { Entry } from './ledger.js';
import type { Stage } from './stage.js';
import { attend } from '../support/user-code.js';

/** An accepted item that was not finished, and how far it got. */
export type Abandoned<T> = { item: T } & (
  | {
      /**
       * `'queued'`: never started, so safe to redo. `'interrupted'`: started, then stopped.
       * `'running'`: its promise or claim had not settled, so its effect may still come.
       */
      state: 'queued' | 'interrupted' | 'running';
    }
  | {
      /** Finished, but the results were never passed on. A batch's are on its first item. */
      state: 'undelivered';
      results: unknown[];
    }
  | {
      /** Its error ended the stream. It counts as failed. */
      state: 'failed';
      error: unknown;
    }
);

/** Work that cannot be stopped, only waited for. */
export interface Straggler {
  /** Adds its items as they stand. */
  giveUp(): void;
}

/** Gathers the items that one abort, failure or unsubscription leaves, and returns them together. */
export class HandBack<T> {
  private readonly stage: Stage<T>;
  private readonly gathered: [index: number, item: Abandoned<T>][] = [];
  private readonly stragglers = new Set<Straggler>();
  private isGathering = true;
  private isHurried = false;
  private timer: Unsubscribable | undefined;
  private items: Abandoned<T>[] | undefined;

  constructor(stage: Stage<T>) {
    this.stage = stage;
    stage.handBacks.add(this);
  }

  add(entry: Entry<T>, abandoned: Abandoned<T>): void {
    this.gathered.push([entry.index, abandoned]);
    if (abandoned.state === 'failed') this.stage.ledger.settle(entry, 'failed', abandoned.error);
    else this.stage.ledger.settle(entry, 'abandoned');
  }

  waitFor(straggler: Straggler): void {
    this.stragglers.add(straggler);
  }

  settled(straggler: Straggler): void {
    this.stragglers.delete(straggler);
    if (this.timer && this.stragglers.size === 0) this.deliver();
  }

  /** Everything is gathered. Under a `Shutdown`, stragglers now get their time to settle. */
  close(): void {
    const { supervisor } = this.stage;
    this.isGathering = false;
    if (!supervisor || this.stragglers.size === 0 || this.items || this.isHurried) this.deliver();
    else this.timer = deadline(supervisor.after, supervisor.settleMs, () => this.deliver());
  }

  /** Delivers now or, if user code has cut in while items are being gathered, right after that. */
  hurry(): Abandoned<T>[] {
    this.isHurried = true;
    return this.isGathering ? [] : this.deliver();
  }

  /** Stops waiting, and gives the items to `onAbandon`. */
  deliver(): Abandoned<T>[] {
    if (this.items) return [];
    const stage = this.stage;
    const outer = stage.enter();
    this.timer?.unsubscribe();
    for (const straggler of this.stragglers) straggler.giveUp();
    const items = this.gathered.sort(([a], [b]) => a - b).map(([, item]) => item);
    this.items = items;
    const { onAbandon } = stage.options;
    const done = (taken: boolean): void => {
      if (!stage.handBacks.delete(this)) return;
      stage.keep(items, taken);
      stage.run();
    };
    if (!onAbandon || items.length === 0) done(false);
    else {
      attend(
        () => onAbandon([...items]),
        () => done(true),
        (error) => {
          stage.report('onAbandon', error);
          done(false);
        },
      );
    }
    stage.leave(outer);
    return items;
  }

  /** Stops waiting for `onAbandon` too. @returns Whether that was still at work. */
  giveUp(): boolean {
    this.deliver();
    const unfinished = this.stage.handBacks.delete(this);
    if (unfinished) this.stage.keep(this.items ?? [], false);
    return unfinished;
  }
}
