import type { Ranking } from '../engine/buffer.js';
import type { Entry } from '../engine/entry.js';
import { Line, Lines } from './lines.js';

const rankOf = <T>(entry: Entry<T>): number => entry.label?.priority as number;

/**
 * Serves the highest priority first, and equals in order of arrival. The heap holds priorities and
 * not entries, so the cost of an item does not depend on how many wait. A priority whose entries
 * have all gone stays in it until it reaches the top, or until most are like it.
 */
export class ByPriority<T> implements Ranking<T> {
  private readonly lines = new Lines<T, Line<T>>();
  private readonly levels = new Map<number, Line<T>>();
  private heap: number[] = [];

  get first(): Entry<T> | undefined {
    while (this.heap.length > 0 && !this.levels.has(this.at(0))) this.removeTop();
    return this.levels.get(this.at(0))?.first?.entry;
  }

  added(entry: Entry<T>): void {
    const rank = rankOf(entry);
    let level = this.levels.get(rank);
    if (!level) {
      this.levels.set(rank, (level = new Line()));
      this.insert(rank);
    }
    this.lines.add(level, entry);
  }

  removing(entry: Entry<T>): void {
    if (!this.lines.remove(entry)?.first) this.levels.delete(rankOf(entry));
  }

  replacing(old: Entry<T>, entry: Entry<T>): void {
    if (rankOf(old) === rankOf(entry)) return this.lines.swap(old, entry);
    this.removing(old);
    this.added(entry);
  }

  private insert(rank: number): void {
    if (this.heap.length > 2 * this.levels.size) {
      this.heap = [...this.levels.keys()].sort((a, b) => b - a);
      return;
    }
    let at = this.heap.length;
    for (let parent; at > 0 && this.at((parent = (at - 1) >> 1)) < rank; at = parent) {
      this.heap[at] = this.at(parent);
    }
    this.heap[at] = rank;
  }

  private removeTop(): void {
    const last = this.heap.pop() as number;
    if (this.heap.length === 0) return;
    let at = 0;
    for (;;) {
      const left = 2 * at + 1;
      const child = this.at(left + 1) > this.at(left) ? left + 1 : left;
      if (this.at(child) <= last) break;
      this.heap[at] = this.at(child);
      at = child;
    }
    this.heap[at] = last;
  }

  private at(index: number): number {
    return this.heap[index] ?? -Infinity;
  }
}
