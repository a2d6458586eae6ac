import type { Entry } from '../engine/entry.js';
import type { Replacer } from '../engine/overflow.js';

/** The one waiting entry of each `latestBy` key. */
export class Latest<T> implements Replacer<T> {
  private readonly waiting = new Map<unknown, Entry<T>>();

  rivalOf(entry: Entry<T>): Entry<T> | undefined {
    return this.waiting.get(entry.label?.latestKey);
  }

  added(entry: Entry<T>): void {
    this.waiting.set(entry.label?.latestKey, entry);
  }

  removing(entry: Entry<T>): void {
    this.waiting.delete(entry.label?.latestKey);
  }

  replacing(_old: Entry<T>, entry: Entry<T>): void {
    this.added(entry);
  }
}
