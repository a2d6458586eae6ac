import type { Entry } from '../engine/entry.js';
import { List, type ListNode } from '../support/list.js';

export interface EntryNode<T, L> extends ListNode<EntryNode<T, L>> {
  entry: Entry<T>;
  readonly list: L;
}

/** One list of waiting entries. A policy adds what it needs to know of it. */
export class EntryList<T> extends List<EntryNode<T, EntryList<T>>> {}

/** Sorts waiting entries into lists, from which any of them can be taken in constant time. */
export class EntryLists<T, L extends EntryList<T>> {
  listOf(entry: Entry<T>): L | undefined {
    return this.nodeOf(entry)?.list as L | undefined;
  }

  add(list: L, entry: Entry<T>): void {
    list.push(this.nodeFor(list, entry));
  }

  addFirst(list: L, entry: Entry<T>): void {
    list.insertAfter(undefined, this.nodeFor(list, entry));
  }

  /** Adds it to a list that is in the buffer's order, searching from the end. */
  addByPlace(list: L, entry: Entry<T>): void {
    let previous = list.last;
    while (previous && previous.entry.place > entry.place) previous = previous.previous;
    list.insertAfter(previous, this.nodeFor(list, entry));
  }

  /** @returns The list that it was in, if any. */
  remove(entry: Entry<T>): L | undefined {
    const node = this.nodeOf(entry);
    if (node) entry.note(this, undefined);
    node?.list.remove(node);
    return node?.list as L | undefined;
  }

  /** The old entry must be in a list. */
  swap(old: Entry<T>, entry: Entry<T>): void {
    const node = this.nodeOf(old) as EntryNode<T, EntryList<T>>;
    node.entry = entry;
    old.note(this, undefined);
    entry.note(this, node);
  }

  private nodeOf(entry: Entry<T>): EntryNode<T, EntryList<T>> | undefined {
    return entry.noteBy(this) as EntryNode<T, EntryList<T>> | undefined;
  }

  private nodeFor(list: L, entry: Entry<T>): EntryNode<T, EntryList<T>> {
    const node = { previous: undefined, next: undefined, entry, list };
    entry.note(this, node);
    return node;
  }
}
