import type { Entry } from './ledger.js';
import { List } from '../support/list.js';

/** An order in which to serve entries, other than that of their arrival. */
export interface Ranking<T> {
  add(entry: Entry<T>): void;
  take(): Entry<T> | undefined;
}

/** The queued entries. The list is always in order of arrival, whatever order they are served in. */
export class Backlog<T> {
  readonly entries = new List<Entry<T>>();
  private readonly ranking: Ranking<T> | undefined;

  constructor(ranking?: Ranking<T>) {
    this.ranking = ranking;
  }

  add(entry: Entry<T>): void {
    this.entries.push(entry);
    this.ranking?.add(entry);
  }

  take(): Entry<T> | undefined {
    return this.ranking === undefined ? this.entries.shift() : this.takeRanked(this.ranking);
  }

  private takeRanked(ranking: Ranking<T>): Entry<T> | undefined {
    const entry = ranking.take();
    if (entry !== undefined) this.entries.remove(entry);
    return entry;
  }
}
