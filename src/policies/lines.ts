import type { Entry } from '../engine/entry.js';
import { List, type Link } from '../support/list.js';

export interface Spot<T, L> extends Link<Spot<T, L>> {
  entry: Entry<T>;
  readonly line: L;
}

/** One line of waiting entries. A policy adds what it needs to know of it. */
export class Line<T> extends List<Spot<T, Line<T>>> {}

/** Sorts waiting entries into lines, from which any of them can be taken in constant time. */
export class Lines<T, L extends Line<T>> {
  private readonly spots = new Map<Entry<T>, Spot<T, Line<T>>>();

  lineOf(entry: Entry<T>): L | undefined {
    return this.spots.get(entry)?.line as L | undefined;
  }

  add(line: L, entry: Entry<T>): void {
    line.push(this.spotFor(line, entry));
  }

  addFirst(line: L, entry: Entry<T>): void {
    line.insertAfter(undefined, this.spotFor(line, entry));
  }

  /** @returns The line that it was in, if any. */
  remove(entry: Entry<T>): L | undefined {
    const spot = this.spots.get(entry);
    this.spots.delete(entry);
    spot?.line.remove(spot);
    return spot?.line as L | undefined;
  }

  /** The old entry must be in a line. */
  swap(old: Entry<T>, entry: Entry<T>): void {
    const spot = this.spots.get(old) as Spot<T, Line<T>>;
    spot.entry = entry;
    this.spots.delete(old);
    this.spots.set(entry, spot);
  }

  private spotFor(line: L, entry: Entry<T>): Spot<T, Line<T>> {
    const spot = { previous: undefined, next: undefined, entry, line };
    this.spots.set(entry, spot);
    return spot;
  }
}
