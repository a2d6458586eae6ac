/*
 * The format in the database, which later releases must go on reading. A change to it needs a new
 * version, a migration, and a fixture of its own.
 *
 * Invariants:
 * - Each step is one call of a function, so a client that hangs holds no lock, and the plans are
 *   kept without prepared statements, which a transaction pooler would lose.
 * - `due_at` is when a delayed row becomes due, or a claimed row's lease ends. Otherwise it is null.
 * - A put takes no lock on a key, as it may be part of a long transaction. It stores its row as
 *   blocked, and leaves a note in `key_checks`. So does whatever ends a key's turn. Only `pass_turns`
 *   unblocks a row, under the queue's lock, and after it has taken the note. A note commits with
 *   its change, so no change goes unseen.
 * - That needs a new snapshot for each statement: all but `put` must run at READ COMMITTED.
 * - Whoever holds the queue's lock waits for no row that a worker has locked before asking for it.
 * - An upgrade locks no table. A function whose result changes gets a new name or new arguments.
 * - No index begins with `seq`, and only partial ones with `queue`. With the planner's other methods
 *   off, each statement has one plan, whatever the statistics say of a table that empties and fills.
 *
 * `format_version()` gives the version, and an unknown one is refused as 'incompatible'. An item is
 * a row of `items`, whose `body` is JSON as text, until it is acknowledged. A row may be deleted by
 * hand, in a short transaction: consumers wait for one that they hold, or that is next for its key.
 */
import { check, checkKeys } from '../../support/checks.js';
import { checkLabel } from '../encoding.js';
import { claimingSql } from './sql/claiming.js';
import { deadLettersSql } from './sql/dead-letters.js';
import { puttingSql } from './sql/putting.js';
import { tablesSql, versionSql } from './sql/tables.js';

export const DEFAULT_SCHEMA = 'rx_drain';

/** Checks a schema's name, and quotes it. */
export function identifierOf(schema: string): string {
  checkLabel('schema', schema, 63);
  const takes = "a schema's own name, not what a search_path takes for the role's";
  check(schema !== '$user', 'schema', takes, schema, 'string');
  return `"${schema.replaceAll('"', '""')}"`;
}

/**
 * The SQL that creates the queues' schema, for your own migration tool. Run it once, in a
 * transaction, and give the queues `migrate: false`.
 *
 * @param options - With `from`, the SQL upgrades a schema of that version instead.
 */
export function postgresSchemaSql(
  schema: string = DEFAULT_SCHEMA,
  options: { from?: 1 } = {},
): string {
  const s = identifierOf(schema);
  checkKeys('postgresSchemaSql', options, ['from']);
  const { from } = options;
  if (from === undefined) return `CREATE SCHEMA IF NOT EXISTS ${s};\n${contentsSql(s)}`;
  check(from === 1, 'from', '1, the only earlier version', from, 'number');
  return `SELECT ${s}.expect_version(${from});\n${functionsSql(s)}`;
}

export function contentsSql(s: string): string {
  return tablesSql(s) + functionsSql(s);
}

function functionsSql(s: string): string {
  return versionSql(s) + puttingSql(s) + claimingSql(s) + deadLettersSql(s);
}
