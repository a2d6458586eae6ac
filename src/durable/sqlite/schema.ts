/*
 * The format on disk, which later releases must go on reading. A change to it needs a new version,
 * a migration, and a fixture of its own.
 *
 * Invariants:
 * - Everything is named `rx_drain_…`. `user_version` and `application_id` belong to the user.
 * - A row exists from its `put` to its acknowledgement. `seq` is the order of delivery.
 * - `lease` is new for each claim and set only while the row is claimed. Only its holder settles it.
 * - `rx_drain_queues.stored` counts the rows that are not dead. Triggers keep it, so it stays right
 *   when rows are changed by hand.
 * - Times are milliseconds since the Unix epoch.
 * - A file stays at version 1 until a key, a delay or a postponed item needs version 2, because a
 *   release that reads only version 1 may be working on the same file.
 * - In version 2, `due_at` is set only while a row is delayed, and `blocked` only while it waits
 *   for its key. Triggers pass a key's turn on, so that too survives changes by hand.
 */
import { SchemaVersionError, readNumber, type SqliteDatabase } from './database.js';

export type Version = 1 | 2;

// `body` comes last, so that reading the other columns never follows its overflow pages.
const VERSION_1 = `
CREATE TABLE rx_drain_schema (version INTEGER NOT NULL);
INSERT INTO rx_drain_schema VALUES (1);

CREATE TABLE rx_drain_queues (
  name TEXT PRIMARY KEY,
  stored INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE rx_drain_items (
  seq INTEGER PRIMARY KEY,
  queue TEXT NOT NULL,
  id TEXT NOT NULL,
  state TEXT NOT NULL DEFAULT 'ready' CHECK (state = 'ready' OR state = 'claimed' OR state = 'dead'),
  put_at INTEGER NOT NULL,
  claims INTEGER NOT NULL DEFAULT 0,
  crashes INTEGER NOT NULL DEFAULT 0,
  lease TEXT,
  lease_until INTEGER,
  dead_at INTEGER,
  dead_reason TEXT,
  dead_error TEXT,
  body TEXT NOT NULL
);
CREATE UNIQUE INDEX rx_drain_items_by_id ON rx_drain_items (queue, id);
CREATE INDEX rx_drain_items_by_state ON rx_drain_items (queue, state, seq);

CREATE TRIGGER rx_drain_count_insert AFTER INSERT ON rx_drain_items WHEN new.state <> 'dead' BEGIN
  INSERT INTO rx_drain_queues VALUES (new.queue, 1)
  ON CONFLICT (name) DO UPDATE SET stored = stored + 1;
END;
CREATE TRIGGER rx_drain_count_delete AFTER DELETE ON rx_drain_items WHEN old.state <> 'dead' BEGIN
  UPDATE rx_drain_queues SET stored = stored - 1 WHERE name = old.queue;
END;
CREATE TRIGGER rx_drain_count_update AFTER UPDATE OF queue, state ON rx_drain_items
WHEN old.queue <> new.queue OR (old.state = 'dead') <> (new.state = 'dead') BEGIN
  UPDATE rx_drain_queues SET stored = stored - (old.state <> 'dead') WHERE name = old.queue;
  INSERT INTO rx_drain_queues VALUES (new.queue, new.state <> 'dead')
  ON CONFLICT (name) DO UPDATE SET stored = stored + excluded.stored;
END;`;

/** The first row in this order has the key's turn already, or is next. */
const passTurn = (row: 'old' | 'new'): string => `
  UPDATE rx_drain_items SET blocked = 0 WHERE blocked AND seq = (
    SELECT seq FROM rx_drain_items INDEXED BY rx_drain_items_by_key
    WHERE queue = ${row}.queue AND key = ${row}.key AND state <> 'dead'
    ORDER BY blocked, seq LIMIT 1
  );`;

// It adds to the table instead of copying it, so that it holds the lock only to build an index.
const VERSION_2 = `
ALTER TABLE rx_drain_items ADD COLUMN key TEXT;
ALTER TABLE rx_drain_items ADD COLUMN blocked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rx_drain_items ADD COLUMN due_at INTEGER;
ALTER TABLE rx_drain_items ADD COLUMN attempts INTEGER NOT NULL DEFAULT 0;

DROP INDEX rx_drain_items_by_state;
CREATE INDEX rx_drain_items_by_state ON rx_drain_items (queue, state, blocked, due_at, seq);
CREATE INDEX rx_drain_items_by_key ON rx_drain_items (queue, key, blocked, seq)
WHERE key IS NOT NULL AND state <> 'dead';

CREATE TRIGGER rx_drain_turn_insert AFTER INSERT ON rx_drain_items
WHEN new.key IS NOT NULL BEGIN ${passTurn('new')}
END;
CREATE TRIGGER rx_drain_turn_delete AFTER DELETE ON rx_drain_items
WHEN old.key IS NOT NULL BEGIN ${passTurn('old')}
END;
CREATE TRIGGER rx_drain_turn_bury AFTER UPDATE OF state ON rx_drain_items
WHEN new.key IS NOT NULL AND new.state = 'dead' BEGIN ${passTurn('new')}
END;
CREATE TRIGGER rx_drain_turn_revive AFTER UPDATE OF state ON rx_drain_items
WHEN new.key IS NOT NULL AND old.state = 'dead' AND new.state = 'ready' BEGIN
  UPDATE rx_drain_items SET blocked = 1 WHERE seq IN (
    SELECT seq FROM rx_drain_items INDEXED BY rx_drain_items_by_key
    WHERE queue = new.queue AND key = new.key AND state <> 'dead' AND blocked = 0 AND state = 'ready'
  ); ${passTurn('new')}
END;

UPDATE rx_drain_schema SET version = 2;`;

export const READ_VERSION = 'SELECT max(version) FROM rx_drain_schema';

export function checkVersion(version: number): Version {
  if (version === 1 || version === 2) return version;
  throw new SchemaVersionError(
    `Its tables have schema version ${version}, and this release reads versions 1 and 2. ` +
      'Upgrade rx-drain.',
  );
}

/** Whether the tables are there. Throws if they are of an unknown version. */
export function hasSchema(database: SqliteDatabase): boolean {
  const find = "SELECT count(*) FROM sqlite_master WHERE name = 'rx_drain_schema'";
  if (readNumber(database.prepare(find)) === 0) return false;
  checkVersion(readNumber(database.prepare(READ_VERSION)));
  return true;
}

/** Call it inside a transaction: another process may be doing the same. */
export function createSchema(database: SqliteDatabase): void {
  if (!hasSchema(database)) database.exec(VERSION_1);
}

/** Call it inside a transaction that has found version 1. */
export function migrate(database: SqliteDatabase): void {
  database.exec(VERSION_2);
}
