import { VERSION } from './terms.js';

/**
 * Each function's result. It is read as text, which no parser of the user's changes, and which a
 * pool with `binary: true` does not garble.
 */
const COLUMNS = {
  put: ['place', 'existing', 'room', 'xid'],
  announce: ['announce'],
  remove: ['remove'],
  exchange: ['id', 'key', 'body', 'lease', 'claims', 'crashes', 'attempts'],
  stats: ['ready', 'delayed', 'claimed', 'dead'],
  list_dead: ['id', 'key', 'attempts', 'body', 'reason', 'error', 'dead_ms'],
  change_dead: ['change_dead'],
};

/** `put` also runs on other drivers, which agree only on how to send text. */
const PUT_ARGUMENTS =
  '$1::text, $2::text::boolean, $3::text::bigint, $4::text, $5::text::json, $6::text';

export type FunctionName = keyof typeof COLUMNS;
export type Fields = Record<string, string | null>;

export function callSql(s: string, name: FunctionName, values: unknown[]): string {
  const columns = COLUMNS[name].map((column) => `${column}::text`).join();
  const places = name === 'put' ? PUT_ARGUMENTS : values.map((_, index) => `$${index + 1}`).join();
  return `SELECT ${columns} FROM ${s}.${name}(${VERSION}, ${places})`;
}

/** It reads only the catalog, so it needs no privilege and cannot abort a transaction. */
export const INSPECT = `SELECT current_setting('transaction_isolation') AS isolation,
  n.oid::text AS schema, substring(prosrc FROM '[0-9]+') AS version
FROM (SELECT $1::text AS name) given
LEFT JOIN pg_catalog.pg_namespace n ON nspname = name
LEFT JOIN pg_catalog.pg_proc ON pronamespace = n.oid AND proname = 'format_version'`;

export const MISSING_GRANTS = `SELECT DISTINCT
  format('GRANT %s %I TO %I;', privilege, nspname, current_user) COLLATE "C" AS statement
FROM pg_catalog.pg_namespace n, LATERAL (
  SELECT 'USAGE ON SCHEMA' WHERE NOT has_schema_privilege(n.oid, 'USAGE')
  UNION ALL SELECT verb || ' ON ALL TABLES IN SCHEMA'
  FROM pg_catalog.pg_class, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) verb
  WHERE relnamespace = n.oid AND relname IN ('items', 'key_checks')
    AND NOT has_table_privilege(oid, verb)
  UNION ALL SELECT 'USAGE ON ALL SEQUENCES IN SCHEMA' FROM pg_catalog.pg_sequence
  JOIN pg_catalog.pg_class ON oid = seqrelid
  WHERE relnamespace = n.oid AND relname IN ('places', 'leases')
    AND NOT has_sequence_privilege(seqrelid, 'USAGE')
  UNION ALL SELECT 'EXECUTE ON ALL FUNCTIONS IN SCHEMA' FROM pg_catalog.pg_proc
  WHERE pronamespace = n.oid AND NOT has_function_privilege(oid, 'EXECUTE')
) missing (privilege) WHERE nspname = $1 ORDER BY 1`;
