import type { StoreError } from '../errors.js';
import type { RoundResult, LeaseTable, Round, Selection } from '../lease/table.js';
import type { DurableStats, StoredDeadLetter } from '../interfaces.js';
import type { EncodedMessage, PutAnswer } from '../store.js';
import { SqliteConnection, type WriteBatch } from './connection.js';
import { storeError, type SqliteDatabase } from './database.js';
import { SqliteRows, type SqliteRow, type RowOptions } from './rows.js';

interface SqliteTableOptions extends RowOptions {
  lockTimeoutMs: number;
}

function changes<R>(isSynced: boolean): WriteBatch<() => R, R> {
  return { isSynced, run: (each) => each.map((change) => change()) };
}

/** Runs the work on one queue's rows in the connection's transactions. */
export class SqliteTable implements LeaseTable<SqliteRow> {
  readonly backend = 'SQLite';
  readonly features = ['delay', 'ids', 'key'] as const;
  readonly #options: SqliteTableOptions;
  readonly #connection: SqliteConnection;
  readonly #rows: SqliteRows;
  readonly #puts: WriteBatch<EncodedMessage, PutAnswer> = {
    isSynced: true,
    run: (messages) => this.#rows.insert(messages),
  };

  constructor(database: SqliteDatabase, options: SqliteTableOptions) {
    this.#options = options;
    this.#connection = this.#attempt(() => SqliteConnection.of(database, options.lockTimeoutMs));
    this.#rows = new SqliteRows(this.#connection, options);
  }

  put(message: EncodedMessage): Promise<PutAnswer> {
    return this.#announced(this.#write(this.#puts, message));
  }

  putNow(message: EncodedMessage): PutAnswer {
    const insert = (): PutAnswer => this.#rows.insert([message])[0] as PutAnswer;
    return this.#announced(this.#attempt(() => this.#connection.writeNow(insert)));
  }

  /** It may pass a key's turn on. */
  remove(id: string): Promise<boolean> {
    return this.#announced(this.#write(changes<boolean>(true), () => this.#rows.remove(id)));
  }

  /** A claim makes its row longer. In a full file it takes one row, whose end then makes room. */
  async exchange(plan: () => Round<SqliteRow>): Promise<RoundResult<SqliteRow>> {
    const batch = changes<RoundResult<SqliteRow>>(false);
    try {
      return await this.#write(batch, () => this.#rows.exchange(plan()));
    } catch (error) {
      if ((error as StoreError).reason !== 'full') throw error;
      const exchange = (): RoundResult<SqliteRow> => this.#rows.exchange(plan(), 1);
      return this.#write(batch, () => this.#connection.withoutPageLimit(exchange));
    }
  }

  isPassing(error: unknown): boolean {
    return ['locked', 'full'].includes((error as StoreError).reason);
  }

  /** A read, so that an idle consumer never takes the lock. */
  async peek(): Promise<boolean> {
    return this.#read(() => this.#rows.hasWork());
  }

  watch(wake: () => void): () => void {
    const { listeners } = this.#connection;
    const listener = (queue: string): void => void (queue === this.#options.name && wake());
    listeners.add(listener);
    return () => listeners.delete(listener);
  }

  async stats(): Promise<DurableStats> {
    return this.#read(() => this.#rows.stats());
  }

  async deadLetters(limit: number, offset: number): Promise<StoredDeadLetter[]> {
    return this.#read(() => this.#rows.deadLetters(limit, offset));
  }

  requeue(selection: Selection): Promise<number[]> {
    const change = (): number[] => this.#rows.requeue(selection);
    return this.#announced(this.#write(changes<number[]>(true), change));
  }

  discard(selection: Selection): Promise<number[]> {
    return this.#write(changes<number[]>(true), () => this.#rows.discard(selection));
  }

  /** Wakes this connection's consumers before the commit, so that their claims share it. */
  #announced<R>(write: R): R {
    for (const listener of this.#connection.listeners) listener(this.#options.name);
    return write;
  }

  #read<R>(work: () => R): R {
    return this.#attempt(() => this.#connection.read(work));
  }

  #write<I, R>(batch: WriteBatch<I, R>, input: I): Promise<R> {
    return this.#connection.write(batch, input, this.#options.lockTimeoutMs).catch(this.#fail);
  }

  #attempt<R>(work: () => R): R {
    try {
      return work();
    } catch (error) {
      return this.#fail(error);
    }
  }

  readonly #fail = (error: unknown): never => {
    throw storeError(this.#options.name, error);
  };
}
