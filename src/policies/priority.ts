import type { Ranking } from '../engine/backlog.js';
import { Fifo } from '../support/fifo.js';
import type { Entry } from '../engine/ledger.js';

/**
 * Serves the highest priority first, and equals in order of arrival. The heap holds priorities and
 * not entries, so the cost of an item does not depend on how many wait.
 */
export class ByPriority<T> implements Ranking<T> {
  private readonly levels = new Map<number, Fifo<Entry<T>>>();
  private readonly heap: number[] = [];

  add(entry: Entry<T>): void {
    const level = this.levels.get(entry.priority);
    if (level) return level.push(entry);
    this.levels.set(entry.priority, new Fifo([entry]));
    let at = this.heap.length;
    for (let parent; at > 0 && this.at((parent = (at - 1) >> 1)) < entry.priority; at = parent) {
      this.heap[at] = this.at(parent);
    }
    this.heap[at] = entry.priority;
  }

  take(): Entry<T> | undefined {
    const level = this.levels.get(this.at(0));
    const entry = level?.shift();
    if (level?.size === 0) this.removeTop();
    return entry;
  }

  private removeTop(): void {
    this.levels.delete(this.at(0));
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
