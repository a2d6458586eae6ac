/*
 * Group commit: all that the queues of one connection write in one turn of the event loop shares
 * one transaction, and so one sync to disk.
 *
 * Invariants:
 * - A write resolves only after its COMMIT has returned.
 * - A transaction begins and ends within one call, so it never mixes with one of the user's.
 * - A write may be run again after a rollback, so it has no effect outside the database.
 * - After the set-up, waiting for a lock never blocks the event loop.
 */
import { after, now } from '../../support/clock.js';
import { readNumber, reasonOf, type SqliteDatabase, type SqliteStatement } from './database.js';
import { READ_VERSION, checkVersion, createSchema, hasSchema } from './schema.js';

/** Carries out several writes of one kind, and gives each its result. */
export type Batch<I, R> = (inputs: I[]) => R[];

interface Write {
  batch: Batch<never, unknown>;
  input: unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
  /** When to stop waiting for the lock. */
  expiresAt: number;
}

const writers = new WeakMap<SqliteDatabase, Writer>();

/** Random, so that processes which want the lock do not fall into step. */
function lockRetryMs(): number {
  return 1 + Math.floor(Math.random() * 5);
}

function runAll(writes: Write[]): unknown[] {
  const results = [];
  let inputs: never[] = [];
  for (const [index, { batch, input }] of writes.entries()) {
    inputs.push(input as never);
    if (writes[index + 1]?.batch === batch) continue;
    for (const result of batch(inputs)) results.push(result);
    inputs = [];
  }
  return results;
}

export class Writer {
  /** Called with a queue's name when this connection has made one of its items ready. */
  readonly listeners = new Set<(queue: string) => void>();
  readonly #database: SqliteDatabase;
  readonly #statements = new Map<string, SqliteStatement>();
  #writes: Write[] = [];
  #isScheduled = false;

  private constructor(database: SqliteDatabase) {
    this.#database = database;
  }

  /** Sets the database up, if this is the connection's first queue. That may block for the lock. */
  static of(database: SqliteDatabase, lockTimeoutMs: number): Writer {
    const expiresAt = now() + lockTimeoutMs;
    while (!writers.has(database)) {
      try {
        writers.set(database, new Writer(database).#setUp());
      } catch (error) {
        if (reasonOf(error) !== 'locked' || now() >= expiresAt) throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, lockRetryMs());
      }
    }
    return writers.get(database) as Writer;
  }

  statement(sql: string): SqliteStatement {
    this.#checkOpen();
    let statement = this.#statements.get(sql);
    if (!statement) this.#statements.set(sql, (statement = this.#database.prepare(sql)));
    return statement;
  }

  /**
   * Takes the read lock before `work` runs. libsql does not reset a prepared statement that finds
   * the file locked, and that pins the connection to an old snapshot, on which no write can begin.
   */
  read<R>(work: () => R): R {
    this.#checkOpen();
    try {
      this.#database.exec('SAVEPOINT rx_drain; SELECT 1 FROM sqlite_master LIMIT 1');
      return work();
    } finally {
      this.#leave('RELEASE rx_drain');
    }
  }

  /** Writes that follow each other with the same `batch` are given to it together. */
  write<I, R>(batch: Batch<I, R>, input: I, lockTimeoutMs: number): Promise<R> {
    if (!this.#isScheduled) setImmediate(() => this.#flush());
    this.#isScheduled = true;
    return new Promise((resolve, reject) => {
      this.#writes.push({ batch, input, resolve, reject, expiresAt: now() + lockTimeoutMs });
    });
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
    const isSetUp = this.read(() => hasSchema(database));
    database.exec('PRAGMA journal_mode = WAL');
    database.exec('PRAGMA synchronous = FULL');
    if (!isSetUp) this.#transact(() => createSchema(database));
    return this;
  }

  #flush(): void {
    const writes = this.#writes;
    this.#writes = [];
    this.#writes = this.#commit(writes);
    this.#isScheduled = this.#writes.length > 0;
    if (this.#isScheduled) after(lockRetryMs(), () => this.#flush());
  }

  /** @returns The writes that still wait for the lock. */
  #commit(writes: Write[]): Write[] {
    try {
      const results = this.#transact(() => {
        // A newer release may have migrated the file since the set-up.
        checkVersion(readNumber(this.statement(READ_VERSION)));
        return runAll(writes);
      });
      writes.forEach((write, index) => write.resolve(results[index]));
      return [];
    } catch (error) {
      const reason = reasonOf(error);
      if (reason === 'full' && writes.length > 1) {
        // A put that does not fit must not stop the acknowledgements that would make room.
        const half = writes.length >> 1;
        return [...this.#commit(writes.slice(0, half)), ...this.#commit(writes.slice(half))];
      }
      const time = now();
      const mayWait = (write: Write): boolean => reason === 'locked' && time < write.expiresAt;
      for (const write of writes) if (!mayWait(write)) write.reject(error);
      return writes.filter(mayWait);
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
    } catch {
      // After some errors, such as a full disk, SQLite has ended the transaction already.
    }
  }

  /** The user's `busy_timeout` would wait for the lock synchronously, past any deadline. */
  #begin(): void {
    this.#checkOpen();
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
