import type { StoreError } from '../errors.js';
import type { Answer, LeaseTable, Round, Selection } from '../lease/table.js';
import type { DurableStats, StoredDeadLetter } from '../port.js';
import type { Parcel, PutAnswer } from '../store.js';
import { Connection, type Batch } from './connection.js';
import { storeError, type SqliteDatabase } from './database.js';
import { Rows, type Row, type RowOptions } from './rows.js';

interface TableOptions extends RowOptions {
  lockTimeoutMs: number;
}

function changes<R>(isSynced: boolean): Batch<() => R, R> {
  return { isSynced, run: (each) => each.map((change) => change()) };
}

/** Runs the work on one queue's rows in the connection's transactions. */
export class SqliteTable implements LeaseTable<Row> {
  readonly backend = 'SQLite';
  readonly features = ['delay', 'ids', 'key'] as const;
  readonly #options: TableOptions;
  readonly #connection: Connection;
  readonly #rows: Rows;
  readonly #puts: Batch<Parcel, PutAnswer> = {
    isSynced: true,
    run: (parcels) => this.#rows.insert(parcels),
  };

  constructor(database: SqliteDatabase, options: TableOptions) {
    this.#options = options;
    this.#connection = this.#attempt(() => Connection.of(database, options.lockTimeoutMs));
    this.#rows = new Rows(this.#connection, options);
  }

  put(parcel: Parcel): Promise<PutAnswer> {
    return this.#announced(this.#write(this.#puts, parcel));
  }

  putNow(parcel: Parcel): PutAnswer {
    const insert = (): PutAnswer => this.#rows.insert([parcel])[0] as PutAnswer;
    return this.#announced(this.#attempt(() => this.#connection.writeNow(insert)));
  }

  /** It may pass a key's turn on. */
  remove(id: string): Promise<boolean> {
    return this.#announced(this.#write(changes<boolean>(true), () => this.#rows.remove(id)));
  }

  /** A claim makes its row longer. In a full file it takes one row, whose end then makes room. */
  async exchange(plan: () => Round<Row>): Promise<Answer<Row>> {
    const batch = changes<Answer<Row>>(false);
    try {
      return await this.#write(batch, () => this.#rows.exchange(plan()));
    } catch (error) {
      if ((error as StoreError).reason !== 'full') throw error;
      const exchange = (): Answer<Row> => this.#rows.exchange(plan(), 1);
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

  #write<I, R>(batch: Batch<I, R>, input: I): Promise<R> {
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
