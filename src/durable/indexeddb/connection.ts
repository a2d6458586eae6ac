/*
 * One queue's database, and its transactions.
 *
 * Invariants:
 * - It opens again after the browser has closed it, with or without a word. If it then finds another
 *   database than the first, or none, the storage was cleared, and every later use fails.
 * - It never stands in the way of an upgrade or a deletion.
 * - A transaction's result is given only once it has committed.
 * - A frozen page has no transaction that needs its code, as that would block every tab. Such a one
 *   is rolled back and run again later, so work has no effect outside the database. Nor does one
 *   begin, though a frozen page may still hear a message.
 */
import { Subscription, firstValueFrom } from 'rxjs';
import { checkPlatform, clearedError, storeError } from './errors.js';
import { STORES, SUMMARY, VERSION, addressOf, migrate, type Summary } from './format.js';
import { whenFrozen } from './page.js';

/** `strict` writes are synced to disk. `relaxed` ones survive all but a loss of power. */
export type Access = 'read' | 'relaxed' | 'strict';

export function resultOf<R>(request: IDBRequest<R>): Promise<R> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

export function summaryIn(transaction: IDBTransaction): Promise<Summary> {
  return resultOf(transaction.objectStore('summary').get(SUMMARY));
}

/** @returns Whether it was still possible. */
function rollBack(transaction: IDBTransaction): boolean {
  try {
    transaction.abort();
    return true;
  } catch {
    return false;
  }
}

export class IndexedDbConnection {
  /** The database while it is open, for a write that cannot wait a turn. */
  current: IDBDatabase | undefined;
  #database: Promise<IDBDatabase> | undefined;
  #identity: string | undefined;
  #users = 0;
  #isClosed = false;
  readonly #running = new Set<IDBTransaction>();
  #freezes = Subscription.EMPTY;
  #thawed: Promise<unknown> | undefined;

  /** @param onLost - The database was closed from outside. */
  constructor(
    private readonly queue: string,
    private readonly onLost: () => void,
  ) {}

  /** `work` may await nothing but the transaction's requests. */
  async transact<R>(access: Access, work: (transaction: IDBTransaction) => Promise<R>): Promise<R> {
    this.#users++;
    if (this.#freezes.closed) this.#freezes = whenFrozen().subscribe(this.#onFreeze);
    try {
      return await this.#transact(access, work);
    } catch (error) {
      const failure = storeError(this.queue, error);
      if (failure.reason !== 'disconnected' && failure.reason !== 'other') throw failure;
      // A lost connection and a cleared storage give errors that do not say so, but opening tells.
      this.#drop();
      return await this.#transact(access, work).catch((again) => {
        throw storeError(this.queue, again);
      });
    } finally {
      if (--this.#users === 0) this.#rest();
    }
  }

  /** Rolls back the transactions that need the page's code to end. Their work is run again. */
  interrupt(): void {
    for (const transaction of this.#running) {
      if (rollBack(transaction)) this.#running.delete(transaction);
    }
  }

  /** A later use opens it for that use alone. */
  close(): void {
    this.#isClosed = true;
    if (this.#users === 0) this.#rest();
  }

  async #transact<R>(
    access: Access,
    work: (transaction: IDBTransaction) => Promise<R>,
  ): Promise<R> {
    for (;;) {
      const database = await (this.#database ??= this.#open().catch(this.#forget));
      if (this.#thawed) await this.#thawed;
      // Another transaction may have dropped it meanwhile.
      else if (database === this.current) {
        const done = await this.#attempt(database, access, work);
        if (done) return done.result;
      }
    }
  }

  readonly #forget = (error: unknown): never => {
    this.#database = undefined;
    throw error;
  };

  /** One that is still opening is left alone. */
  #drop(): void {
    if (!this.current) return;
    this.current.close();
    this.current = this.#database = undefined;
  }

  #rest(): void {
    if (!this.#isClosed) return;
    this.#freezes.unsubscribe();
    this.#drop();
  }

  readonly #onFreeze = (isFrozen: boolean): void => {
    if (!isFrozen) return;
    this.#thawed = firstValueFrom(whenFrozen()).then(() => (this.#thawed = undefined));
    this.interrupt();
  };

  /** @returns Nothing if it was interrupted. */
  async #attempt<R>(
    database: IDBDatabase,
    access: Access,
    work: (transaction: IDBTransaction) => Promise<R>,
  ): Promise<{ result: R } | undefined> {
    const transaction = this.#begin(database, access);
    const committed = new Promise<boolean>((resolve) => {
      transaction.oncomplete = () => resolve(true);
      transaction.onabort = () => resolve(false);
    });
    this.#running.add(transaction);
    let fault: unknown;
    try {
      const result = await work(transaction);
      // No `commit()`: after it, Firefox commits even if a write fails, as at a full quota.
      if (await committed) {
        this.#running.delete(transaction);
        return { result };
      }
    } catch (error) {
      fault = error;
      rollBack(transaction);
      await committed;
    }
    if (this.#running.delete(transaction)) throw transaction.error ?? fault;
    return undefined;
  }

  #begin(database: IDBDatabase, access: Access): IDBTransaction {
    if (access === 'read') return database.transaction(STORES);
    // Rounds leave the inbox out, so that a closing page's puts never wait for one.
    const stores = access === 'strict' ? STORES : STORES.filter((name) => name !== 'inbox');
    return database.transaction(stores, 'readwrite', { durability: access });
  }

  async #open(): Promise<IDBDatabase> {
    let database: IDBDatabase | undefined;
    try {
      database = await this.#request();
      const opened = database;
      opened.onclose = opened.onversionchange = () => {
        opened.close();
        if (this.current === opened) this.#drop();
        this.onLost();
      };
      const { identity } = await summaryIn(opened.transaction('summary'));
      if (identity !== (this.#identity ??= identity)) throw clearedError(this.queue);
      return (this.current = opened);
    } catch (error) {
      database?.close();
      throw error;
    }
  }

  async #request(): Promise<IDBDatabase> {
    checkPlatform(this.queue);
    const request = indexedDB.open(addressOf(this.queue), VERSION);
    return new Promise((resolve, reject) => {
      request.onupgradeneeded = ({ oldVersion }) => {
        if (this.#identity === undefined) return migrate(request.result, oldVersion);
        // Whoever cleared the storage must not find a new database in it.
        request.transaction?.abort();
        reject(clearedError(this.queue));
      };
      resultOf(request).then(resolve, reject);
    });
  }
}
