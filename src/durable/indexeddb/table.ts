import { noop } from 'rxjs';
import { withError } from '../dead-letter.js';
import type { StoreError } from '../errors.js';
import { GroupCommit } from '../lease/group-commit.js';
import { STEP_ROWS, type Selection, type ItemTable } from '../lease/table.js';
import type { DurableStats, StoredDeadLetter } from '../interfaces.js';
import type { EncodedMessage, PutAnswer } from '../store.js';
import { print, type ClonedBody } from './codec.js';
import { IndexedDbConnection, resultOf, type Access } from './connection.js';
import { storeError } from './errors.js';
import { withFilesCopied } from './files.js';
import type { IndexedDbRow } from './format.js';
import { Inbox } from './inbox.js';
import { insert } from './insert.js';
import { TabChannel, type TabMessage } from './tab-channel.js';
import { freeReserve, hasReserve, makeReserve } from './reserve.js';
import { evict } from './round.js';
import { IndexedDbRows, type UnreadableItems } from './rows.js';
import { goneAmong, unmark } from './liveness-lock.js';

export interface Listed {
  id: string;
  item: unknown;
  state: 'ready' | 'delayed' | 'claimed';
  attempts: number;
}

function isFull(error: unknown): boolean {
  return (error as StoreError).reason === 'full';
}

/** Runs the work on one queue's rows in transactions, and tells the other tabs of it. */
export class IndexedDbTable implements ItemTable<ClonedBody> {
  readonly backend = 'IndexedDB';
  readonly features = ['delay', 'ids', 'key'] as const;
  readonly tabs: TabChannel;
  readonly #connection: IndexedDbConnection;
  readonly #inbox: Inbox;
  readonly #puts: GroupCommit<EncodedMessage<ClonedBody>>;

  constructor(
    private readonly name: string,
    private readonly capacity: number,
  ) {
    // If a sweep fails, a round reports the store's fault, or takes the claims back by their lease.
    this.tabs = new TabChannel(name, () => void this.sweep().catch(noop));
    this.#connection = new IndexedDbConnection(name, () => this.tabs.note({}));
    this.#inbox = new Inbox(this.#connection);
    this.#puts = new GroupCommit({
      defer: (flush) => void Promise.resolve().then(flush),
      fit: ({ length }) => Math.min(length, STEP_ROWS),
      commit: (messages) => this.#insert(messages),
      // One item may be too large for the quota, or hold a file that can no longer be read.
      remedy: (error) =>
        ['full', 'other'].includes((error as StoreError).reason) ? 'split' : undefined,
    });
    // A page's first put may come as it closes, when it is too late to open the database.
    if (typeof document !== 'undefined') this.sweep().catch(noop);
  }

  put(message: EncodedMessage<ClonedBody>): Promise<PutAnswer<ClonedBody>> {
    return this.#inbox.keep(message, this.#puts.add(message));
  }

  async stats(): Promise<DurableStats> {
    return (await this.survey()).stats;
  }

  /** The counts, and in how long they will change by themselves. */
  async survey(): Promise<{ stats: DurableStats; changesInMs: number }> {
    await this.sweep();
    return this.read(async (rows) => {
      const { waiting, claimed, dead, holders } = rows.summary;
      const later = IDBKeyRange.lowerBound(rows.time, true);
      const [delayed, changesInMs] = await Promise.all([
        rows.count('dueAt', later),
        rows.dueInMs(later),
      ]);
      this.tabs.follow(Object.keys(holders));
      return { stats: { ready: waiting - delayed, delayed, claimed, dead }, changesInMs };
    });
  }

  async list(limit: number, offset: number): Promise<Listed[]> {
    await this.sweep();
    return this.read(async (rows) => {
      const oldest = await rows.oldest(offset + limit + rows.summary.dead);
      const page = oldest.filter(({ state }) => state !== 'dead').slice(offset, offset + limit);
      const show = async (row: IndexedDbRow): Promise<Listed[]> => {
        const { id, attempts, dueAt = 0 } = row;
        const state = row.lease ? 'claimed' : dueAt > rows.time ? 'delayed' : 'ready';
        const { item, loss } = await rows.bodyOf(row);
        return loss ? [] : [{ id, item, state, attempts }];
      };
      return (await Promise.all(page.map(show))).flat();
    });
  }

  async remove(id: string): Promise<boolean> {
    const remove = async (rows: IndexedDbRows): Promise<IndexedDbRow[]> => {
      const found = (await rows.find('id', id)).filter(({ state }) => state !== 'dead');
      for (const row of found) await rows.delete(row);
      return found;
    };
    const removed = await this.write('strict', remove, (found) => ({
      revoked: found.flatMap(({ lease }) => lease?.number ?? []),
    }));
    return removed.length > 0;
  }

  deadLetters(limit: number, offset: number): Promise<StoredDeadLetter[]> {
    return this.read(async (rows) => {
      const show = async (row: IndexedDbRow): Promise<StoredDeadLetter> => {
        const { at, reason, error } = (row as Required<IndexedDbRow>).death;
        const body = print(await rows.bodyOf(row));
        const { id, key, attempts } = row;
        return withError({ id, key, attempts, body, reason, deadAt: new Date(at) }, error);
      };
      return Promise.all((await rows.inState('dead', offset + limit)).slice(offset).map(show));
    });
  }

  requeue(selection: Selection): Promise<number[]> {
    return this.#changeDead(selection, 'revive');
  }

  discard(selection: Selection): Promise<number[]> {
    return this.#changeDead(selection, 'delete');
  }

  async close(): Promise<void> {
    this.#connection.close();
  }

  /** Takes over what tabs that have gone left behind: their last puts, and their claims. */
  async sweep(): Promise<void> {
    const [holders, puts] = await this.read(async ({ summary, transaction }) => {
      const count = await resultOf(transaction.objectStore('inbox').count());
      return [Object.keys(summary.holders), count] as const;
    });
    // At a full quota they wait there, and the consumers must go on to make room.
    if (puts > 0) await this.#insert([]).catch(noop);
    const gone = await goneAmong(holders).catch(this.fail);
    if (gone.length === 0) return;
    await this.write('relaxed', async (rows) => {
      for (const holder of gone) await evict(rows, holder);
    });
    gone.forEach(unmark);
  }

  read<R>(work: (rows: IndexedDbRows) => Promise<R>): Promise<R> {
    return this.#transact('read', work);
  }

  /** For all but puts: at a full quota, it frees the reserve and tries again. */
  async write<R>(
    access: Exclude<Access, 'read'>,
    work: (rows: IndexedDbRows) => Promise<R>,
    newsOf?: (result: R) => TabMessage,
  ): Promise<R> {
    for (let isLast = false; ;) {
      try {
        return await this.#write(access, work, newsOf);
      } catch (error) {
        if (!isFull(error)) throw error;
        const isFreed = await this.#connection.transact('relaxed', freeReserve);
        if (isLast) throw error;
        // If there was none, another consumer may have freed it just now.
        isLast = !isFreed;
      }
    }
  }

  async #insert(messages: EncodedMessage<ClonedBody>[]): Promise<PutAnswer<ClonedBody>[]> {
    for (const { body } of messages) body.item = await withFilesCopied(body.item).catch(this.fail);
    const { count } = this.#inbox;
    const keys = await this.#inbox.keysOf(messages);
    try {
      const answers = await this.#write('strict', async (rows) => {
        // The page has hidden since, so the keys are out of date.
        if (count !== this.#inbox.count) return undefined;
        const [isReserved, results] = await Promise.all([
          hasReserve(rows.transaction),
          insert(rows, messages, keys, this.capacity),
        ]);
        if (rows.isNews && !isReserved) makeReserve(rows.transaction);
        return results;
      });
      return answers ?? (await this.#insert(messages));
    } catch (error) {
      // After such a refusal, Firefox lets the next transaction only delete. This one takes that turn.
      if (isFull(error)) await this.#connection.transact('relaxed', hasReserve);
      throw error;
    }
  }

  async #write<R>(
    access: Exclude<Access, 'read'>,
    work: (rows: IndexedDbRows) => Promise<R>,
    newsOf: (result: R) => TabMessage = () => ({}),
  ): Promise<R> {
    const { result, isNews } = await this.#transact(access, async (rows) => {
      const result = await work(rows);
      rows.finish();
      return { result, isNews: rows.isNews };
    });
    if (isNews) this.tabs.announce(newsOf(result));
    return result;
  }

  /** Starts over when it meets a lost item, which would otherwise block the queue for ever. */
  async #transact<R>(access: Access, work: (rows: IndexedDbRows) => Promise<R>): Promise<R> {
    const losses: UnreadableItems = new Map();
    for (;;) {
      const known = losses.size;
      try {
        return await this.#connection.transact(access, (transaction) =>
          IndexedDbRows.in(transaction, losses).then(work),
        );
      } catch (error) {
        if (losses.size === known) throw error;
      }
    }
  }

  readonly fail = (error: unknown): never => {
    throw storeError(this.name, error);
  };

  #changeDead(selection: Selection, change: 'revive' | 'delete'): Promise<number[]> {
    return this.write('strict', async (rows) => {
      const found = await ('id' in selection
        ? rows.find('id', selection.id)
        : rows.inState('dead', STEP_ROWS, selection.after));
      const dead = found.filter(({ state }) => state === 'dead');
      for (const row of dead) await rows[change](row);
      return dead.map(({ seq }) => seq);
    });
  }
}
