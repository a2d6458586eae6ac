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
 * - No index begins with `seq`, and only partial ones with `queue`. With the planner's other methods
 *   off, each statement has one plan, whatever the statistics say of a table that empties and fills.
 */
import { checkLabel } from '../encoding.js';
import { claimingSql } from './sql/claiming.js';
import { deadLettersSql } from './sql/dead-letters.js';
import { puttingSql } from './sql/putting.js';
import { tablesSql } from './sql/tables.js';

export const DEFAULT_SCHEMA = 'rx_drain';

/** Checks a schema's name, and quotes it. */
export function identifierOf(schema: string): string {
  checkLabel('schema', schema, 63);
  return `"${schema.replaceAll('"', '""')}"`;
}

/**
 * The SQL that creates the queues' schema, for your own migration tool. Run it once, in a
 * transaction, and give the queues `migrate: false`.
 */
export function postgresSchemaSql(schema: string = DEFAULT_SCHEMA): string {
  return `CREATE SCHEMA IF NOT EXISTS ${identifierOf(schema)};\n${contentsSql(schema)}`;
}

export function contentsSql(schema: string): string {
  const s = identifierOf(schema);
  return tablesSql(s) + puttingSql(s) + claimingSql(s) + deadLettersSql(s);
}
