import { STEP_ROWS } from '../lease/table.js';

// Named, because statistics from the user's ANALYZE could otherwise turn a claim into a scan.
const BY_STATE = 'rx_drain_items INDEXED BY rx_drain_items_by_state';
const HELD = 'seq = ? AND lease = ?';
const NO_LEASE = 'lease = NULL, lease_until = NULL';
const CLAIMED = "queue = ? AND state = 'claimed'";
/** A lease begins with its length, which is all that the cast reads. */
const LATEST_END = '? + CAST(lease AS INTEGER)';
const DELAYED = "queue = ? AND state = 'ready' AND blocked = 0";
// With every column of the index given, rows come in the order of `seq` without a sort.
const READY = `${DELAYED} AND due_at IS NULL`;
const DEAD = "queue = ? AND state = 'dead' AND blocked = 0 AND due_at IS NULL";

/** Unlike `length`, this does not read the body, nor a column that lies behind a large one. */
const ifSmall = (column: string): string => `iif(octet_length(body) <= ?, ${column}, NULL)`;

export const SQL = {
  stored: 'SELECT total(stored) FROM rx_drain_queues WHERE name = ?',
  bodyOf: 'SELECT CAST(body AS TEXT) AS body FROM rx_drain_items WHERE queue = ? AND id = ?',
  remove: "DELETE FROM rx_drain_items WHERE queue = ? AND id = ? AND +state = 'ready'",
  count: `SELECT count(*) FROM ${BY_STATE} WHERE queue = ? AND state = ?`,
  hasOddLease: `SELECT EXISTS (SELECT 1 FROM ${BY_STATE}
    WHERE ${CLAIMED} AND lease_until NOT BETWEEN ? + 1 AND ${LATEST_END})`,
  expire: `UPDATE ${BY_STATE} SET state = 'ready', crashes = crashes + 1, ${NO_LEASE}
    WHERE ${CLAIMED} AND lease_until <= ?`,
  shorten: `UPDATE ${BY_STATE} SET lease_until = ${LATEST_END}
    WHERE ${CLAIMED} AND lease_until > ${LATEST_END}`,
  renew: `UPDATE rx_drain_items SET lease_until = ? WHERE ${HELD}`,
  acknowledge: `DELETE FROM rx_drain_items WHERE ${HELD}`,
  release: `UPDATE rx_drain_items SET state = 'ready', ${NO_LEASE}
    WHERE (seq, lease) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))`,
  deadLetter: `UPDATE rx_drain_items SET state = 'dead', ${NO_LEASE},
    dead_at = ?, dead_reason = ?, dead_error = ?, attempts = ? WHERE ${HELD}`,
  deadById: "SELECT seq FROM rx_drain_items WHERE queue = ? AND id = ? AND state = 'dead'",
  discard: 'DELETE FROM rx_drain_items WHERE seq = ?',
  postpone: `UPDATE rx_drain_items SET state = 'ready', ${NO_LEASE}, due_at = ?, attempts = ?
    WHERE ${HELD}`,
  nextDue: `SELECT ifnull(min(due_at), -1) FROM ${BY_STATE} WHERE ${DELAYED} AND due_at >= 0`,
  ripen: `UPDATE rx_drain_items SET due_at = NULL WHERE seq IN (
    SELECT seq FROM ${BY_STATE} WHERE ${DELAYED} AND due_at <= ? ORDER BY due_at LIMIT ${STEP_ROWS})`,
  countDelayed: `SELECT count(*) FROM ${BY_STATE}
    WHERE queue = ? AND state = 'ready' AND blocked IN (0, 1) AND due_at > ?`,
  hasReady: `SELECT EXISTS (SELECT 1 FROM ${BY_STATE} WHERE ${READY})`,
  // SQLite compiles a statement anew for each value of a LIMIT that is a bare parameter.
  ready: `SELECT seq, id, claims, crashes, ${ifSmall('CAST(body AS TEXT)')} AS body,
      ${ifSmall('attempts')} AS attempts, ${ifSmall('key')} AS key
    FROM ${BY_STATE} WHERE ${READY} ORDER BY seq LIMIT +?`,
  readyBytes: `SELECT total(bytes) FROM (
    SELECT octet_length(body) AS bytes FROM ${BY_STATE} WHERE ${READY} ORDER BY seq LIMIT +?)`,
  claim: `UPDATE ${BY_STATE} SET state = 'claimed', claims = claims + 1, lease = ?, lease_until = ?
    WHERE ${READY} AND seq <= ?`,
  deadLetters: `SELECT id, CAST(body AS TEXT) AS body, key, attempts, dead_reason, dead_error, dead_at
    FROM ${BY_STATE} WHERE ${DEAD} ORDER BY seq LIMIT ? OFFSET ?`,
  deadAfter: `SELECT seq FROM ${BY_STATE} WHERE ${DEAD} AND seq > ? ORDER BY seq LIMIT ${STEP_ROWS}`,
  requeue: `UPDATE rx_drain_items SET state = 'ready', crashes = 0, attempts = 0,
    dead_at = NULL, dead_reason = NULL, dead_error = NULL WHERE seq = ?`,
};

/** A statement costs several times as much as a row, so rows go in many at a time. */
export const INSERTS = [64, 16, 4, 1].map((size) => ({
  size,
  sql: `INSERT INTO rx_drain_items (queue, put_at, id, body, key, blocked, due_at)
    SELECT ?, ?, column1, column2, nullif(column3, ''), column3 <> '', nullif(column4, 0)
    FROM (VALUES ${Array(size).fill('(?, ?, ?, ?)').join()})
    WHERE true ON CONFLICT (queue, id) DO NOTHING`,
}));
