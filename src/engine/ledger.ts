import type { Link } from '../support/list.js';

/** At any moment, `accepted = completed + failed + dropped + abandoned + queued + running`. */
export interface Counts {
  /** Entered the stage. */
  accepted: number;
  /** Handled, with every result passed on. */
  completed: number;
  /** Out of attempts: dead-lettered, or the cause of the stream's error. */
  failed: number;
  /** Pushed out by `overflow: 'drop-oldest'`. */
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

export type Outcome = 'completed' | 'failed' | 'dropped' | 'abandoned';

/** Runs a handler inside a context, such as the one in which its item was offered. */
export type Wrapper = (run: () => void) => unknown;

/** An accepted item. Its links chain the buffer while it is queued, and its batch afterwards. */
export class Entry<T> implements Link<Entry<T>> {
  previous: Entry<T> | undefined = undefined;
  next: Entry<T> | undefined = undefined;
  queued = true;
  /** Its place in the order of acceptance. */
  index = 0;
  /** When it was accepted, on the stage's `Pacer`. */
  acceptedAt = 0;
  bytes = 0;
  priority = 0;
  wrapper: Wrapper | undefined = undefined;

  constructor(public item: T) {}
}

/**
 * The one seam through which a stage is observed. The item events come in the middle of the
 * engine's work, so they must not call back into the stage; `changed` and `ended` may.
 */
export interface StageWatcher<T = unknown> {
  /** Still in the sender's own call. The entry may yet wait for room, or be refused. */
  offered?(entry: Entry<T>): void;
  accepted?(entry: Entry<T>): void;
  refused?(): void;
  started?(entry: Entry<T>): void;
  settled?(entry: Entry<T>, outcome: Outcome, error: unknown): void;
  /** The loop has come to rest, and the counts may differ. */
  changed?(): void;
  ended?(): void;
}

/** Counts what happens to items. Each method moves one item in one step, so it always balances. */
export class Ledger<T> {
  readonly counts = noCounts();
  /** The size of the queued items. */
  bytes = 0;
  /** Places held by permits. */
  reserved = 0;
  /** The free places. While `bytes` is at its limit, a whole capacity is taken off. */
  room: number;
  /** A policy may hold on to entries that are no longer queued, so none is used again. */
  isShared = false;
  private spare: Entry<T> | undefined = undefined;
  private watchers: StageWatcher<T>[] | undefined = undefined;

  constructor(
    private readonly capacity: number,
    private readonly maxBytes: number,
    private readonly onWatcherError: (error: unknown) => void,
  ) {
    this.room = capacity;
  }

  get isWatched(): boolean {
    return this.watchers !== undefined;
  }

  /** Takes places for permits or, with a negative count, gives them back. */
  reserve(count: number): void {
    this.reserved += count;
    this.room -= count;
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
  entryFor(item: T): Entry<T> {
    const entry = this.spare ?? new Entry(item);
    this.spare = undefined;
    entry.item = item;
    entry.queued = true;
    return entry;
  }

  offer(entry: Entry<T>): void {
    if (this.watchers !== undefined) this.tell('offered', entry);
  }

  accept(entry: Entry<T>): void {
    const { counts } = this;
    entry.index = counts.accepted++;
    counts.queued++;
    this.room--;
    if (entry.bytes !== 0) this.weigh(entry.bytes);
    if (this.watchers !== undefined) this.tell('accepted', entry);
  }

  refuse(): void {
    this.counts.refused++;
    this.tell('refused');
  }

  start(entry: Entry<T>): void {
    const { counts } = this;
    entry.queued = false;
    counts.queued--;
    counts.running++;
    this.room++;
    if (entry.bytes !== 0) this.weigh(-entry.bytes);
    if (this.watchers !== undefined) this.tell('started', entry);
  }

  startBatch(first: Entry<T>): void {
    for (let entry: Entry<T> | undefined = first; entry; entry = entry.next) this.start(entry);
  }

  complete(entry: Entry<T>): void {
    const { counts } = this;
    counts.running--;
    counts.completed++;
    if (this.watchers !== undefined) return this.tell('settled', entry, 'completed');
    if (this.isShared) return;
    entry.item = entry.wrapper = undefined as never;
    this.spare = entry;
  }

  settle(entry: Entry<T>, outcome: Exclude<Outcome, 'completed'>, error?: unknown): void {
    if (entry.queued) {
      entry.queued = false;
      this.counts.queued--;
      this.room++;
      this.weigh(-entry.bytes);
    } else this.counts.running--;
    this.counts[outcome]++;
    this.tell('settled', entry, outcome, error);
  }

  rest(): void {
    if (this.watchers !== undefined) this.tell('changed');
  }

  tell(event: keyof StageWatcher, entry?: Entry<T>, outcome?: Outcome, error?: unknown): void {
    for (const watcher of this.watchers ?? []) {
      try {
        watcher[event]?.(entry as Entry<T>, outcome as Outcome, error);
      } catch (fault) {
        this.onWatcherError(fault);
      }
    }
  }

  private weigh(bytes: number): void {
    if (this.bytes >= this.maxBytes) this.room += this.capacity;
    this.bytes += bytes;
    if (this.bytes >= this.maxBytes) this.room -= this.capacity;
  }
}
