import { List } from '../support/list.js';
import type { Entry } from './entry.js';

/** A policy's own view of the waiting entries, which the buffer keeps up to date. */
export interface BufferIndex<T> {
  added(entry: Entry<T>): void;
  /** The entry is still linked to its neighbours. */
  removing(entry: Entry<T>): void;
  /** Both entries are linked, side by side. */
  replacing(old: Entry<T>, entry: Entry<T>): void;
}

/** An index that serves entries in another order than that of their arrival. */
export interface Ranking<T> extends BufferIndex<T> {
  /** This may be the entry of a sender who waits, and then `accept` adds it to the buffer. */
  readonly first: Entry<T> | undefined;
  accept?(entry: Entry<T>): void;
}

/** The waiting entries. The list is in order of arrival, whatever order they are served in. */
export class Buffer<T> {
  private readonly entries = new List<Entry<T>>();
  private indexes: BufferIndex<T>[] | undefined = undefined;

  constructor(readonly ranking: Ranking<T> | undefined) {
    if (ranking) this.index(ranking);
  }

  get oldest(): Entry<T> | undefined {
    return this.entries.first;
  }

  /** What `take` would give. */
  get next(): Entry<T> | undefined {
    return (this.ranking ?? this.entries).first;
  }

  index(index: BufferIndex<T>): void {
    (this.indexes ??= []).push(index);
  }

  add(entry: Entry<T>): void {
    this.entries.push(entry);
    if (this.indexes !== undefined) this.tellAdded(this.indexes, entry);
  }

  take(): Entry<T> | undefined {
    if (this.indexes === undefined) return this.entries.shift();
    const entry = this.next;
    if (entry) this.remove(entry);
    return entry;
  }

  takeOldest(): Entry<T> | undefined {
    const { oldest } = this;
    if (oldest) this.remove(oldest);
    return oldest;
  }

  remove(entry: Entry<T>): void {
    if (entry.isOutside) this.ranking?.accept?.(entry);
    for (const index of this.indexes ?? []) index.removing(entry);
    this.entries.remove(entry);
  }

  replace(old: Entry<T>, entry: Entry<T>): void {
    entry.succeed(old);
    this.entries.insertAfter(old, entry);
    for (const index of this.indexes ?? []) index.replacing(old, entry);
    this.entries.remove(old);
  }

  private tellAdded(indexes: BufferIndex<T>[], entry: Entry<T>): void {
    for (const index of indexes) index.added(entry);
  }
}
