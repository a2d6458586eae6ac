/*
 * The format on disk, which later releases must go on reading. A change to it needs a new version,
 * a migration, and a fixture of its own.
 *
 * Invariants:
 * - Everything is named `rx_drain_…`. `user_version` and `application_id` belong to the user.
 * - A row exists from its `put` to its acknowledgement. `seq` is the order of delivery.
 * - `lease` is new for each claim and set only while the row is claimed. Only its holder settles it.
 *   It begins with its length, as in `30000ms:…`.
 * - `rx_drain_queues.stored` counts the rows that are not dead. Triggers keep it, so it stays right
 *   when rows are changed by hand.
 * - Times are milliseconds since the Unix epoch.
 * - There is one live schema: an older file is migrated as it is opened, in one transaction.
 * - `due_at` is set only while a row is delayed, and `blocked` only while it waits for its key.
 *   Triggers pass a key's turn on, so that too survives changes by hand.
 */
import { SchemaVersionError, readNumber, type SqliteDatabase } from './database.js';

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
// A lease of version 1 may not state its length, and is then given the default.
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

UPDATE rx_drain_items SET lease = '30000ms:' || lease WHERE lease NOT GLOB '*ms:*';
UPDATE rx_drain_schema SET version = 2;`;

/** Each leads from the version that is its index to the next. A file with no tables is at 0. */
const MIGRATIONS = [VERSION_1, VERSION_2];
export const VERSION = MIGRATIONS.length;

export const READ_VERSION = 'SELECT max(version) FROM rx_drain_schema';

export function checkVersion(version: number, oldest = VERSION): number {
  if (version >= oldest && version <= VERSION) return version;
  throw new SchemaVersionError(
    `Its tables have schema version ${version}, and this release works on version ${VERSION}. ` +
      'Upgrade rx-drain.',
  );
}

/** Throws if no migration starts from the file's version. */
export function versionOf(database: SqliteDatabase): number {
  const find = "SELECT count(*) FROM sqlite_master WHERE name = 'rx_drain_schema'";
  if (readNumber(database.prepare(find)) === 0) return 0;
  return checkVersion(readNumber(database.prepare(READ_VERSION)), 1);
}

/** Call it inside a write transaction. It reads the version anew: another process may have won. */
export function migrate(database: SqliteDatabase): void {
  for (const migration of MIGRATIONS.slice(versionOf(database))) database.exec(migration);
}
