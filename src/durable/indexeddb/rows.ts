/*
 * One queue's rows, inside one transaction. Every change of a row goes through here.
 *
 * Invariants:
 * - The summary counts the rows, and `turn` follows from `key` and `state`.
 * - Of the rows with one `latest`, the older is claimed and the newer is blocked, whatever their
 *   keys. An older one that comes back from its consumer, in whatever way, is deleted. So it can
 *   never follow a newer one.
 * - Of a key's rows that are not dead, exactly one is not blocked, unless the first is such a newer one.
 */
import type { ClonedBody } from './codec.js';
import { resultOf, summaryIn } from './connection.js';
import { SUMMARY, type IndexedDbRow, type Summary } from './format.js';

type Index = 'id' | 'state' | 'turn' | 'latest' | 'dueAt';

/** By `seq`, the items that the browser has lost for good. Reading one aborts a transaction. */
export type UnreadableItems = Map<number, DOMException>;

function countOf({ state }: IndexedDbRow): 'waiting' | 'claimed' | 'dead' {
  return state === 'claimed' || state === 'dead' ? state : 'waiting';
}

/** The row, waiting for nothing but its time. */
export function unblocked(row: IndexedDbRow): IndexedDbRow {
  return { ...row, state: row.dueAt === undefined ? 'ready' : 'delayed' };
}

export class IndexedDbRows {
  /** Whether the other consumers and observers have to hear of this transaction. */
  isNews = false;
  readonly time = Date.now();
  readonly #rows: IDBObjectStore;
  readonly #items: IDBObjectStore;
  readonly #summaryBefore: string;

  private constructor(
    readonly transaction: IDBTransaction,
    readonly summary: Summary,
    private readonly losses: UnreadableItems,
  ) {
    this.#rows = transaction.objectStore('rows');
    this.#items = transaction.objectStore('items');
    this.#summaryBefore = JSON.stringify(summary);
  }

  static async in(transaction: IDBTransaction, losses: UnreadableItems): Promise<IndexedDbRows> {
    return new IndexedDbRows(transaction, await summaryIn(transaction), losses);
  }

  /** Ends the work. A transaction that changed nothing writes nothing. */
  finish(): void {
    if (JSON.stringify(this.summary) === this.#summaryBefore) return;
    this.transaction.objectStore('summary').put(this.summary, SUMMARY);
  }

  get(seq: number): Promise<IndexedDbRow | undefined> {
    return resultOf(this.#rows.get(seq));
  }

  async bodyOf({ seq }: IndexedDbRow): Promise<ClonedBody> {
    const loss = this.losses.get(seq);
    if (loss) return { item: undefined, loss };
    try {
      return { item: await resultOf(this.#items.get(seq)) };
    } catch (error) {
      const fault = error as DOMException;
      if (fault.name === 'NotReadableError') this.losses.set(seq, fault);
      throw error;
    }
  }

  oldest(limit: number): Promise<IndexedDbRow[]> {
    return resultOf(this.#rows.getAll(null, capped(limit)));
  }

  /** In the order of the index, and then of `seq`. */
  find(
    index: Index,
    range: IDBValidKey | IDBKeyRange | null,
    limit?: number,
  ): Promise<IndexedDbRow[]> {
    return resultOf(this.#rows.index(index).getAll(range, limit && capped(limit)));
  }

  count(index: Index, range: IDBValidKey | IDBKeyRange): Promise<number> {
    return resultOf(this.#rows.index(index).count(range));
  }

  inState(state: IndexedDbRow['state'], limit?: number, after = 0): Promise<IndexedDbRow[]> {
    return this.find('state', IDBKeyRange.bound([state, after], [state, Infinity], true), limit);
  }

  /** In how long the next row is due, which is 0 if one is overdue. */
  async dueInMs(range: IDBKeyRange | null = null): Promise<number> {
    const [next] = await this.find('dueAt', range, 1);
    return Math.max(0, (next?.dueAt ?? Infinity) - this.time);
  }

  /** The row that has the key's turn or, if none has, the first that waits for it. */
  async firstOf(key: string): Promise<IndexedDbRow | undefined> {
    return (await this.find('turn', IDBKeyRange.bound([key, 0], [key, 1]), 1))[0];
  }

  /** The rows for which `latestBy` gave this, oldest first. */
  async versionsOf(latest: string | undefined): Promise<IndexedDbRow[]> {
    return latest === undefined ? [] : this.find('latest', latest);
  }

  /** Stores a new row with its item, in the place of `old` if given. */
  add(row: IndexedDbRow, item: unknown, old?: IndexedDbRow): void {
    this.change(old, row);
    this.#items.put(item, row.seq);
  }

  change(old: IndexedDbRow | undefined, row: IndexedDbRow): void {
    const { key, state } = row;
    const hasTurn = key !== undefined && state !== 'dead';
    this.#rows.put({ ...row, turn: hasTurn ? [key, Number(state === 'blocked')] : undefined });
    if (old) this.summary[countOf(old)]--;
    this.summary[countOf(row)]++;
    this.isNews = true;
  }

  async delete(row: IndexedDbRow): Promise<void> {
    this.#rows.delete(row.seq);
    this.#items.delete(row.seq);
    this.summary[countOf(row)]--;
    this.isNews = true;
    await this.#passTurn(row);
    for (const version of await this.versionsOf(row.latest)) await this.#passTurn(version);
  }

  /** Ends a claim that did not finish its row. With a `death` the row is dead-lettered. */
  async takeBack(row: IndexedDbRow, changes: Partial<IndexedDbRow>): Promise<void> {
    const newer = (await this.versionsOf(row.latest)).find(({ seq }) => seq > row.seq);
    // It stands in for this row, so the rows of their key that came between go on waiting.
    if (newer && newer.key === row.key) this.change(newer, unblocked(newer));
    if (newer) return this.delete(row);
    const next = { ...row, ...changes, lease: undefined };
    if (!next.death) return this.change(row, unblocked(next));
    this.change(row, { ...next, state: 'dead' });
    await this.#passTurn(row);
  }

  /** Gives a dead row its old place, though never beside a claimed row of its key. */
  async revive(row: IndexedDbRow): Promise<void> {
    const fresh = { ...row, crashes: 0, attempts: 0, death: undefined };
    if (row.key === undefined) return this.change(row, unblocked(fresh));
    const first = await this.firstOf(row.key);
    if (first && first.state !== 'claimed') this.change(first, { ...first, state: 'blocked' });
    this.change(row, { ...fresh, state: 'blocked' });
    await this.#passTurn(row);
  }

  async #passTurn({ key }: IndexedDbRow): Promise<void> {
    const first = key === undefined ? undefined : await this.firstOf(key);
    if (first?.state !== 'blocked') return;
    const versions = await this.versionsOf(first.latest);
    if (versions.every(({ state }) => state !== 'claimed')) this.change(first, unblocked(first));
  }
}

/** IndexedDB counts in 32 bits. */
function capped(limit: number): number {
  return Math.min(limit, 2 ** 32 - 1);
}
