import { StoreError } from '../errors.js';

/**
 * An open connection of `node:sqlite`, better-sqlite3 or libsql.
 *
 * libsql 0.5 can drop later writes once one of your prepared statements has failed with
 * `SQLITE_BUSY`.
 */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): {
    run(...parameters: (string | number)[]): { changes: number | bigint };
    all(...parameters: (string | number)[]): unknown[];
  };
}

export type Parameter = string | number;
export type SqliteStatement = ReturnType<SqliteDatabase['prepare']>;

/** Reads the first column of the first row. Integers come as bigints if the user asked for that. */
export function readNumber(statement: SqliteStatement, ...parameters: Parameter[]): number {
  return Number(Object.values(statement.all(...parameters)[0] ?? {})[0]);
}

/** The drivers name result codes differently, but all pass SQLite's own messages on. */
const REASONS: [RegExp, StoreError['reason']][] = [
  [/is locked|(within|inside) a transaction|connection is busy/, 'locked'],
  [/disk is full/, 'full'],
  [/readonly database/, 'read-only'],
  [/malformed|not a database/, 'corrupt'],
  [/not open|finalized/, 'disconnected'],
];

export function reasonOf(error: unknown): StoreError['reason'] {
  if (error instanceof SchemaVersionError) return 'incompatible';
  return REASONS.find(([pattern]) => pattern.test(String(error)))?.[1] ?? 'other';
}

export function storeError(queue: string, error: unknown): StoreError {
  return new StoreError(queue, reasonOf(error), error);
}

/** Only ever seen as the `cause` of a `StoreError`. */
export class SchemaVersionError extends Error {}
