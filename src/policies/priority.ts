import TinyQueue from 'tinyqueue';
import type { Ranking } from '../engine/buffer.js';
import type { Entry } from '../engine/entry.js';
import { EntryList, EntryLists } from './entry-lists.js';

const rankOf = <T>(entry: Entry<T>): number => entry.label?.priority as number;
const heapOf = (ranks: number[]): TinyQueue<number> => new TinyQueue(ranks, (a, b) => b - a);

/**
 * Serves the highest priority first, and equals in order of arrival. The heap holds priorities and
 * not entries, so the cost of an item does not depend on how many wait. A priority whose entries
 * have all gone stays in it until it reaches the top, or until most are like it.
 */
export class ByPriority<T> implements Ranking<T> {
  private readonly lists = new EntryLists<T, EntryList<T>>();
  private readonly levels = new Map<number, EntryList<T>>();
  private heap = heapOf([]);

  get first(): Entry<T> | undefined {
    const { heap, levels } = this;
    while (heap.length > 0 && !levels.has(heap.peek() as number)) heap.pop();
    return levels.get(heap.peek() as number)?.first?.entry;
  }

  added(entry: Entry<T>): void {
    const rank = rankOf(entry);
    let level = this.levels.get(rank);
    if (!level) {
      this.levels.set(rank, (level = new EntryList()));
      if (this.heap.length > 2 * this.levels.size) this.heap = heapOf([...this.levels.keys()]);
      else this.heap.push(rank);
    }
    this.lists.add(level, entry);
  }

  removing(entry: Entry<T>): void {
    if (!this.lists.remove(entry)?.first) this.levels.delete(rankOf(entry));
  }

  replacing(old: Entry<T>, entry: Entry<T>): void {
    if (rankOf(old) === rankOf(entry)) return this.lists.swap(old, entry);
    this.removing(old);
    this.added(entry);
  }
}
