/*
 * Keeps the puts of a page that may be closing. A put's own transaction must read before it writes,
 * and such a page gets no further turn. So they are also added to the inbox, blindly and at once.
 *
 * Invariants:
 * - While the page may be closing, every unanswered put is in the inbox, in order. A closing page cannot
 *   write a file, so a put with one stays out, and so do the later ones, which would pass it.
 * - A page that hears the inbox's answer lives on, until its next event says otherwise. Each sending
 *   interrupts the other transactions, so under a stream of puts none of them would ever end.
 * - Whichever transaction next stores puts takes the inbox first, so no older item follows a newer.
 */
import { Subscription, noop } from 'rxjs';
import type { EncodedMessage } from '../store.js';
import type { ClonedBody } from './codec.js';
import { resultOf, type IndexedDbConnection } from './connection.js';
import { filesIn } from './files.js';
import { whenInView } from './page.js';

export type Put = EncodedMessage<ClonedBody>;

/** Empties the inbox, within a transaction that stores what it held. @returns Its puts, by their keys. */
export async function takeInbox(transaction: IDBTransaction): Promise<Map<IDBValidKey, Put>> {
  const inbox = transaction.objectStore('inbox');
  const puts = await resultOf<Put[]>(inbox.getAll());
  if (puts.length === 0) return new Map();
  const keys = await resultOf(inbox.getAllKeys());
  inbox.clear();
  return new Map(keys.map((key, index) => [key, puts[index] as Put]));
}

export class Inbox {
  /** How often it has sent puts so far. */
  count = 0;
  /** The unanswered puts. One that was sent to the inbox has its key, once it is there. */
  readonly #unsent = new Set<Put>();
  readonly #sent = new Map<Put, Promise<IDBValidKey | undefined>>();
  #mayBeClosing = false;
  #watching = Subscription.EMPTY;

  constructor(private readonly connection: IndexedDbConnection) {}

  /** Looks after a put until its answer has come. */
  async keep<R>(put: Put, answer: Promise<R>): Promise<R> {
    this.#unsent.add(put);
    if (this.#watching.closed) this.#watching = whenInView().subscribe(this.#onView);
    else if (this.#mayBeClosing) this.#onView(false);
    try {
      return await answer;
    } finally {
      this.#unsent.delete(put);
      if (this.#sent.has(put)) await this.#withdraw(put);
      if (this.#unsent.size + this.#sent.size === 0) this.#watching.unsubscribe();
    }
  }

  /** The key of each put that has reached the inbox. */
  keysOf(puts: Put[]): Promise<(IDBValidKey | undefined)[]> {
    return Promise.all(puts.map((put) => this.#sent.get(put)));
  }

  /** It is still there if its own transaction had begun, or has failed. At worst it comes twice. */
  async #withdraw(put: Put): Promise<void> {
    const key = await this.#sent.get(put);
    const withdraw = async (transaction: IDBTransaction): Promise<void> =>
      void transaction.objectStore('inbox').delete(key as IDBValidKey);
    if (key) await this.connection.transact('strict', withdraw).catch(noop);
    this.#sent.delete(put);
  }

  /** The puts of one event share a transaction, since a closing page loses those that have to wait. */
  readonly #onView = (isInView: boolean): void => {
    this.#mayBeClosing = !isInView;
    if (!isInView) queueMicrotask(() => this.#send());
  };

  #send(): void {
    const database = this.connection.current;
    const puts = [];
    for (const put of this.#unsent) {
      if (filesIn(put.body.item).length > 0) break;
      puts.push(put);
    }
    if (!database || puts.length === 0) return;
    this.connection.interrupt();
    this.count++;
    // If it fails, each put's own transaction still tries, and tells the cause.
    const added = add(database, puts).catch(() => []);
    void added.then(() => (this.#mayBeClosing = false));
    for (const [index, put] of puts.entries()) {
      const key = added.then((keys) => keys[index]);
      this.#unsent.delete(put);
      this.#sent.set(put, key);
    }
  }
}

async function add(database: IDBDatabase, puts: Put[]): Promise<IDBValidKey[]> {
  const transaction = database.transaction('inbox', 'readwrite', { durability: 'strict' });
  const requests = puts.map((put) => transaction.objectStore('inbox').add(put));
  await new Promise((oncomplete, onabort) => {
    Object.assign(transaction, { oncomplete, onabort }).commit();
  });
  return requests.map(({ result }) => result);
}
