import type { ListNode } from '../support/list.js';
import type { Acknowledger, Outcome } from './acknowledger.js';

export type { Outcome };

/** Runs a handler inside a context, such as the one in which its item was sent. */
export type Wrapper = (run: () => void) => unknown;

/**
 * An acknowledger that was made for one entry, and so hears of that entry's own handler too. It is
 * told in the middle of a stage's work, so it must not call back.
 */
export interface Origin extends Acknowledger {
  /** The item's id in its store, if it comes from one. */
  readonly id?: string;
  result(value: unknown): void;
  /** Another attempt begins, so the results so far were those of a failed one. */
  retried(): void;
  /** `why` is the handler's error, or the reason for a stop or a cancellation. */
  settled(outcome: Outcome, why: unknown): void;
}

/** What is known of an item from the moment that it is sent. Most items have none. */
export interface Label {
  readonly bytes?: number;
  readonly priority?: number;
  readonly latestKey?: unknown;
  readonly group?: unknown;
  readonly wrapper?: Wrapper;
}

/** What one policy knows of an entry. That is much cheaper to keep here than in a map of entries. */
interface Note {
  readonly author: object;
  value: unknown;
  earlier: Note | undefined;
}

/** Whoever runs an entry. */
export interface EntryHolder<T> {
  remove(entry: Entry<T>, outcome: Outcome, reason: unknown): void;
}

/** An item in a stage. Its links chain the buffer while it is queued, and its batch afterwards. */
export class Entry<T> implements ListNode<Entry<T>> {
  previous: Entry<T> | undefined = undefined;
  next: Entry<T> | undefined = undefined;
  isQueued = false;
  /** Its number in the order of acceptance. */
  index = 0;
  /** When it was accepted, by the stage's `Budget`. */
  acceptedAt = 0;
  /** Is set while it runs. */
  holder: EntryHolder<T> | undefined = undefined;
  wrapper: Wrapper | undefined;
  /** It holds one count of this from its acceptance until it is settled. */
  ack: Acknowledger | undefined;
  private inheritedPlace: number | undefined = undefined;
  private notes: Note | undefined = undefined;

  constructor(
    public item: T,
    readonly label?: Label,
    readonly origin?: Origin,
  ) {
    this.ack = origin;
    this.wrapper = label?.wrapper;
  }

  /** It is yet to be accepted, or has been settled. */
  get isOutside(): boolean {
    return !this.isQueued && this.holder === undefined;
  }

  /** Its rank in the buffer: its index, unless it has replaced another. */
  get place(): number {
    return this.inheritedPlace ?? this.index;
  }

  /** Lets an entry that nothing refers to serve another item, or none. */
  renew(item: T): this {
    this.item = item;
    this.notes = undefined;
    return this;
  }

  note(author: object, value: unknown): void {
    const note = this.find(author);
    if (note === undefined) this.notes = { author, value, earlier: this.notes };
    else note.value = value;
  }

  /** An author that ends before its stage must do this, or the entry would keep it in memory. */
  forget(author: object): void {
    if (this.notes?.author === author) this.notes = this.notes.earlier;
    for (let note = this.notes; note !== undefined; note = note.earlier) {
      if (note.earlier?.author === author) note.earlier = note.earlier.earlier;
    }
  }

  noteBy(author: object): unknown {
    return this.find(author)?.value;
  }

  accept(index: number, time: number): void {
    this.isQueued = true;
    this.index = index;
    this.acceptedAt = time;
  }

  /** Takes over the place of another, and the time that it has waited. */
  succeed(old: Entry<T>): void {
    this.inheritedPlace = old.place;
    this.acceptedAt = old.acceptedAt;
  }

  start(holder: EntryHolder<T>): void {
    this.isQueued = false;
    this.holder = holder;
  }

  leave(): void {
    this.isQueued = false;
    this.holder = undefined;
  }

  /** Adds a wrapper, inside the one that it has. */
  wrap(inner: Wrapper): void {
    const outer = this.wrapper;
    this.wrapper = outer ? (run) => outer(() => inner(run)) : inner;
  }

  /** Makes `next` follow it in a batch. */
  chain(next: Entry<T> | undefined): Entry<T> | undefined {
    return (this.next = next);
  }

  private find(author: object): Note | undefined {
    let note = this.notes;
    while (note !== undefined && note.author !== author) note = note.earlier;
    return note;
  }
}

/** The items of a batch that have failed, each with an error of its own. */
export type EntryErrors<T> = Map<Entry<T>, unknown>;

/** The entries of a batch, or the one entry. */
export function batchOf<T>(first: Entry<T> | undefined): Entry<T>[] {
  const entries = [];
  for (let entry = first; entry; entry = entry.next) entries.push(entry);
  return entries;
}

/** Makes a batch of the entries, and gives its first. */
export function chained<T>(entries: Entry<T>[]): Entry<T> | undefined {
  entries.forEach((entry, index) => entry.chain(entries[index + 1]));
  return entries[0];
}
