import type { Fields } from './sql/calls.js';

type Query = (
  text: string,
  values: (string | null)[],
) => PromiseLike<readonly unknown[] | { rows: readonly unknown[] }>;

/**
 * What `put` needs of your open transaction: a client of `pg`, or a function that runs a statement
 * in it. The statement has `$1`, `$2` and so on, each once and in order, for its values.
 */
export type PostgresTransaction = Query | { query: Query };

export async function rowsOf(
  transaction: PostgresTransaction,
  ...statement: Parameters<Query>
): Promise<Fields[]> {
  const result = await (typeof transaction === 'function'
    ? transaction(...statement)
    : transaction.query(...statement));
  const rows: unknown = Array.isArray(result) ? result : Object(result).rows;
  // Each statement that is sent this way has a row.
  if (Array.isArray(rows) && rows.length > 0 && !Array.isArray(rows[0])) return rows;
  throw new TypeError("transaction must resolve with the statement's rows, each as an object.");
}
