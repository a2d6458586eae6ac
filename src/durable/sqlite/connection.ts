/*
 * The user's connection, as all its queues share it. What they write in one turn of the event loop
 * is one transaction.
 *
 * Invariants:
 * - A transaction begins and ends within one call, so it never mixes with one of the user's. Only
 *   `writeNow` joins theirs.
 * - The schema's version is checked in each transaction: a later release may have migrated the file.
 * - Between calls, the connection syncs every commit.
 * - After the set-up, only `writeNow` may block the event loop for a lock.
 */
import { now } from '../../support/clock.js';
import { GroupCommit, lockRetryMs } from '../lease/group-commit.js';
import {
  readNumber,
  reasonOf,
  type Parameter,
  type SqliteDatabase,
  type SqliteStatement,
} from './database.js';
import { READ_VERSION, VERSION, checkVersion, migrate, versionOf } from './schema.js';

/** A kind of write. Those of one kind that follow each other are given to `run` together. */
export interface WriteBatch<I, R> {
  /** Whether it must survive a power cut. Losing a claim or an acknowledgement only repeats work. */
  isSynced: boolean;
  run(inputs: I[]): R[];
}

interface Write {
  batch: WriteBatch<unknown, unknown>;
  input: unknown;
}

const NO_PAGE_LIMIT = 2 ** 30 - 1;
const LEAST_SPARE_PAGES = 8;
const SPARE_PAGES = `SELECT max_page_count - page_count + freelist_count
  FROM pragma_max_page_count, pragma_page_count, pragma_freelist_count`;

const connections = new WeakMap<SqliteDatabase, SqliteConnection>();

function runAll(writes: Write[]): unknown[] {
  const results = [];
  let inputs = [];
  for (const [index, { batch, input }] of writes.entries()) {
    inputs.push(input);
    if (writes[index + 1]?.batch === batch) continue;
    for (const result of batch.run(inputs)) results.push(result);
    inputs = [];
  }
  return results;
}

export class SqliteConnection {
  /** Called with a queue's name when this connection may have made one of its items ready. */
  readonly listeners = new Set<(queue: string) => void>();
  readonly #database: SqliteDatabase;
  readonly #statements = new Map<string, SqliteStatement>();
  #hasPassedLimit = false;
  readonly #group = new GroupCommit<Write>({
    defer: (flush) => setImmediate(flush),
    commit: (writes) => this.#commit(writes),
    remedy(error) {
      const reason = reasonOf(error);
      // A put that does not fit must not stop the acknowledgements that would make room.
      return reason === 'full' ? 'split' : reason === 'locked' ? 'wait' : undefined;
    },
  });

  private constructor(database: SqliteDatabase) {
    this.#database = database;
  }

  /** Sets the database up, if this is the connection's first queue. That may block for the lock. */
  static of(database: SqliteDatabase, lockTimeoutMs: number): SqliteConnection {
    const expiresAt = now() + lockTimeoutMs;
    while (!connections.has(database)) {
      try {
        connections.set(database, new SqliteConnection(database).#setUp());
      } catch (error) {
        if (reasonOf(error) !== 'locked' || now() >= expiresAt) throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, lockRetryMs());
      }
    }
    return connections.get(database) as SqliteConnection;
  }

  rows<R>(sql: string, ...parameters: Parameter[]): R[] {
    return this.#statement(sql).all(...parameters) as R[];
  }

  number(sql: string, ...parameters: Parameter[]): number {
    return readNumber(this.#statement(sql), ...parameters);
  }

  /** @returns How many rows it changed. */
  change(sql: string, ...parameters: Parameter[]): number {
    return Number(this.#statement(sql).run(...parameters).changes);
  }

  /** Once a claim has needed more than the user's `max_page_count`, puts leave room for the next. */
  checkSparePages(): void {
    const isShort = this.#hasPassedLimit && this.number(SPARE_PAGES) < LEAST_SPARE_PAGES;
    if (isShort) throw new Error('database or disk is full');
  }

  withoutPageLimit<R>(work: () => R): R {
    this.#hasPassedLimit = true;
    const limit = readNumber(this.#database.prepare('PRAGMA max_page_count'));
    this.#database.exec(`PRAGMA max_page_count = ${NO_PAGE_LIMIT}`);
    try {
      return work();
    } finally {
      this.#database.exec(`PRAGMA max_page_count = ${limit}`);
    }
  }

  read<R>(work: () => R): R {
    return this.#withReadLock(() => {
      this.#checkVersion();
      return work();
    });
  }

  write<I, R>(batch: WriteBatch<I, R>, input: I, lockTimeoutMs: number): Promise<R> {
    return this.#group.add({ batch, input }, lockTimeoutMs);
  }

  /** Writes within the user's open transaction, or else in one of its own. */
  writeNow<R>(work: () => R): R {
    const database = this.#database;
    this.#checkOpen();
    database.exec('SAVEPOINT rx_drain');
    try {
      // Takes the write lock. SQLite does not wait for it in a transaction that has begun to read.
      database.exec('DELETE FROM rx_drain_schema WHERE false');
      this.#checkVersion();
      const result = work();
      database.exec('RELEASE rx_drain');
      return result;
    } catch (error) {
      this.#leave('ROLLBACK TO rx_drain; RELEASE rx_drain');
      throw error;
    }
  }

  #statement(sql: string): SqliteStatement {
    let statement = this.#statements.get(sql);
    if (!statement) {
      this.#statements.set(sql, (statement = this.#database.prepare(sql)));
      // A connection of node:sqlite may have been opened with `returnArrays`.
      (statement as { setReturnArrays?(enabled: boolean): void }).setReturnArrays?.(false);
    }
    return statement;
  }

  /**
   * libsql does not reset a prepared statement that finds the file locked, and that pins the
   * connection to an old snapshot, on which no write can begin. So locks are taken through `exec`.
   */
  #withReadLock<R>(work: () => R): R {
    this.#checkOpen();
    try {
      this.#database.exec('SAVEPOINT rx_drain; SELECT 1 FROM sqlite_master LIMIT 1');
      return work();
    } finally {
      this.#leave('RELEASE rx_drain');
    }
  }

  #checkVersion(): void {
    checkVersion(this.number(READ_VERSION));
  }

  /** libsql aborts the process when a closed connection is used; the other drivers throw. */
  #checkOpen(): void {
    if ((this.#database as { open?: unknown }).open === false) {
      throw new Error('The database is not open.');
    }
  }

  #setUp(): this {
    const database = this.#database;
    // First, so that a file of a newer version is left exactly as it is.
    const version = this.#withReadLock(() => versionOf(database));
    database.exec('PRAGMA main.journal_mode = WAL');
    database.exec('PRAGMA synchronous = FULL');
    if (version < VERSION) this.#transact(() => migrate(database));
    return this;
  }

  #commit(writes: Write[]): unknown[] {
    const work = (): unknown[] => {
      this.#checkVersion();
      return runAll(writes);
    };
    this.#checkOpen();
    if (writes.some(({ batch }) => batch.isSynced)) return this.#transact(work);
    // In WAL mode this cannot corrupt the file, and the next synced commit covers this one too.
    this.#database.exec('PRAGMA synchronous = NORMAL');
    try {
      return this.#transact(work);
    } finally {
      this.#database.exec('PRAGMA synchronous = FULL');
    }
  }

  #transact<R>(work: () => R): R {
    this.#begin();
    try {
      const result = work();
      this.#database.exec('COMMIT');
      return result;
    } catch (error) {
      this.#leave('ROLLBACK');
      throw error;
    }
  }

  #leave(sql: string): void {
    try {
      this.#database.exec(sql);
    } catch (error) {
      // After some errors, such as a full disk, SQLite has ended the transaction already. One that
      // has met a corrupt page stays open, and can only be rolled back.
      if (reasonOf(error) === 'corrupt' && sql !== 'ROLLBACK') this.#leave('ROLLBACK');
    }
  }

  /** The user's `busy_timeout` would wait for the lock synchronously, past any deadline. */
  #begin(): void {
    const database = this.#database;
    // A pragma takes effect when it is prepared, so this one cannot be kept.
    const busyMs = readNumber(database.prepare('PRAGMA busy_timeout'));
    if (busyMs > 0) database.exec('PRAGMA busy_timeout = 0');
    try {
      database.exec('BEGIN IMMEDIATE');
    } finally {
      if (busyMs > 0) database.exec(`PRAGMA busy_timeout = ${busyMs}`);
    }
  }
}
