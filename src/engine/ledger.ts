import type { Acknowledger } from './acknowledger.js';
import { Entry, type EntryHolder, type Label, type Origin, type Outcome } from './entry.js';

/** At any moment, `accepted = completed + failed + dropped + abandoned + queued + running`. */
export interface Counts {
  /** Entered the stage. */
  accepted: number;
  /** Handled, with every result passed on. */
  completed: number;
  /** Out of attempts: dead-lettered, or the cause of the stream's error. */
  failed: number;
  /** Pushed out by `overflow: 'drop-oldest'`, replaced under `latestBy`, or cancelled. */
  dropped: number;
  /** Handed back unfinished. */
  abandoned: number;
  /** Waiting in the buffer. */
  queued: number;
  /** In a handler, between two attempts, or holding results for the next stage. */
  running: number;
  /** Turned away, and so never accepted. */
  refused: number;
}

export function noCounts(): Counts {
  return {
    accepted: 0,
    completed: 0,
    failed: 0,
    dropped: 0,
    abandoned: 0,
    queued: 0,
    running: 0,
    refused: 0,
  };
}

/**
 * The one seam through which a stage is observed. The item events come in the middle of the
 * engine's work, so they must not call back into the stage; `changed` and `ended` may.
 */
export interface StageWatcher<T = unknown> {
  /** Still in the sender's own call. The entry may yet wait for room, or be refused. */
  offered?(entry: Entry<T>): void;
  accepted?(entry: Entry<T>): void;
  refused?(item: T): void;
  started?(entry: Entry<T>): void;
  settled?(entry: Entry<T>, outcome: Outcome, why: unknown): void;
  /** The loop has come to rest, and the counts may differ. */
  changed?(): void;
  ended?(): void;
}

/** Counts what happens to items. Each method moves one item in one step, so it always balances. */
export class Ledger<T> {
  readonly counts = noCounts();
  /** The size of the queued items, and of the parked ones. */
  bytes = 0;
  /** How many queued items something waits on, and how many of those are tried alone. */
  awaited = 0;
  alone = 0;
  /** Places held by permits. */
  reserved = 0;
  /** The free places. While `bytes` is at its limit, a whole capacity is taken off. */
  room: number;
  private spare: Entry<T> | undefined = undefined;
  private watchers: StageWatcher<T>[] | undefined = undefined;

  constructor(
    public capacity: number,
    private readonly maxBytes: number,
    private readonly stage: {
      readonly supervisor: { warn(error: unknown): void } | undefined;
      soon(work: () => void): void;
    },
  ) {
    this.room = capacity;
  }

  get isWatched(): boolean {
    return this.watchers !== undefined;
  }

  /** Whether the waiting items fill the bound so many times over. */
  isHeavy(times: number): boolean {
    return this.bytes >= times * this.maxBytes;
  }

  /** Whether the room that pushed items have beside a paced source, a second bound, is used up. */
  get isFullTwice(): boolean {
    const free = this.room + (this.isHeavy(1) ? this.capacity : 0);
    return free <= -this.capacity || this.isHeavy(2);
  }

  resize(capacity: number): void {
    if (!this.isHeavy(1)) this.room += capacity - this.capacity;
    this.capacity = capacity;
  }

  /** Takes places for permits or, with a negative count, gives them back. */
  reserve(count: number): void {
    this.reserved += count;
    this.room -= count;
  }

  /** Running items that wait without a worker take places and bytes or, with -1, give them back. */
  park(first: Entry<T> | undefined, sign: 1 | -1): void {
    for (let entry = first; entry !== undefined; entry = entry.next) {
      this.room -= sign;
      if (entry.label !== undefined) this.weigh(entry.label, sign);
    }
  }

  /** Whether `maxBytes` lets one entry take the place of another. */
  fitsInstead(entry: Entry<T>, old: Entry<T>): boolean {
    const freed = old.label?.bytes ?? 0;
    return (entry.label?.bytes ?? 0) <= freed || this.bytes - freed < this.maxBytes;
  }

  /** @returns A function that stops watching. */
  watch(watcher: StageWatcher<T>): () => void {
    this.watchers = [...(this.watchers ?? []), watcher];
    return () => {
      const rest = this.watchers?.filter((other) => other !== watcher);
      this.watchers = rest?.length ? rest : undefined;
    };
  }

  /** Uses a completed item's entry again if it can, which spares the garbage collector. */
  entryFor(item: T, label: Label | undefined, origin: Origin | undefined): Entry<T> {
    const { spare } = this;
    this.spare = undefined;
    const isPlain = spare !== undefined && label === undefined && origin === undefined;
    const entry = isPlain ? spare.renew(item) : new Entry(item, label, origin);
    if (this.watchers !== undefined) this.tell('offered', entry);
    return entry;
  }

  accept(entry: Entry<T>, time: number): void {
    const { counts } = this;
    entry.accept(counts.accepted++, time);
    counts.queued++;
    this.room--;
    if (entry.ack !== undefined) this.await(entry.ack, 1);
    if (entry.label !== undefined) this.weigh(entry.label, 1);
    if (this.watchers !== undefined) this.tell('accepted', entry);
  }

  refuse(item: T): void {
    this.counts.refused++;
    this.tell('refused', item);
  }

  start(entry: Entry<T>, holder: EntryHolder<T>): void {
    entry.start(holder);
    this.counts.running++;
    this.dequeue(entry);
    if (this.watchers !== undefined) this.tell('started', entry);
  }

  /** @param told - What its acknowledger hears, if that differs: a dead letter has been dealt with. */
  settle(entry: Entry<T>, outcome: Outcome, why?: unknown, told = outcome): void {
    const { counts } = this;
    if (entry.isQueued) this.dequeue(entry);
    else counts.running--;
    counts[outcome]++;
    entry.leave();
    if (entry.ack !== undefined) this.answer(entry, outcome, why, told);
    if (this.watchers !== undefined) this.tell('settled', entry, outcome, why);
  }

  /** `settle` for the usual case, small enough for the compiler to inline. */
  complete(entry: Entry<T>): void {
    if (this.watchers !== undefined || entry.label !== undefined || entry.wrapper !== undefined) {
      return this.settle(entry, 'completed');
    }
    const { counts } = this;
    counts.running--;
    counts.completed++;
    entry.leave();
    if (entry.ack === undefined) this.spare = entry.renew(undefined as T);
    else this.completeCarried(entry, entry.ack);
  }

  tell(event: keyof StageWatcher, subject?: Entry<T> | T, outcome?: Outcome, why?: unknown): void {
    if (this.watchers === undefined) return;
    for (const watcher of this.watchers) {
      try {
        watcher[event]?.(subject as never, outcome as Outcome, why);
      } catch (fault) {
        this.stage.supervisor?.warn(fault);
      }
    }
  }

  /** An acknowledger that can be cancelled may still refer to the entry. */
  private completeCarried(entry: Entry<T>, ack: Acknowledger): void {
    entry.origin?.settled('completed', undefined);
    if (!ack.traits.isCancellable) {
      entry.ack = undefined;
      this.spare = entry.renew(undefined as T);
    }
    ack.releaseIn(this.stage);
  }

  private answer({ ack, origin }: Entry<T>, outcome: Outcome, why: unknown, told: Outcome): void {
    origin?.settled(outcome, why);
    ack?.note(told, why);
    ack?.releaseIn(this.stage);
  }

  private dequeue({ label, ack }: Entry<T>): void {
    if (ack !== undefined) this.await(ack, -1);
    this.counts.queued--;
    this.room++;
    if (label !== undefined) this.weigh(label, -1);
  }

  private await({ traits, group }: Acknowledger, sign: number): void {
    if (traits.isAwaited) this.awaited += sign;
    if (group !== undefined) this.alone += sign;
  }

  private weigh({ bytes }: Label, sign: number): void {
    if (!bytes) return;
    if (this.isHeavy(1)) this.room += this.capacity;
    this.bytes += sign * bytes;
    if (this.isHeavy(1)) this.room -= this.capacity;
  }
}
