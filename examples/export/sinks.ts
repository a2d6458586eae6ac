/*
 * The two places that the export writes to.
 *
 * Invariants:
 * - A sink is given one batch at a time, in order of id.
 * - It holds every row up to its `lastId`, once. What a kill left beyond that is gone when it opens.
 */
import { open } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import Database from 'libsql';
import type { Shutdown } from 'rx-drain';
import type { Order } from './api.js';

export type Row = Order & { customer: string };

export interface Sink {
  /** The checkpoint. */
  lastId: number;
  write(rows: Row[]): Promise<void>;
}

const compress = promisify(gzip);

export function openDatabase(path: string, shutdown: Shutdown): Database.Database {
  const database = new Database(path);
  shutdown.defer('database', () => database.close());
  // The lock keeps a second export away from both sinks.
  database.exec(`
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customerId, customer, cents);
    CREATE TABLE IF NOT EXISTS file_checkpoint (id INTEGER PRIMARY KEY, lastId, bytes);
  `);
  return database;
}

/** A batch is one statement, which is written whole or not at all. So the table is its own checkpoint. */
export function openTable(database: Database.Database): Sink {
  const insert = database.prepare(`
    INSERT INTO orders
    SELECT value ->> 'id', value ->> 'customerId', value ->> 'customer', value ->> 'cents'
    FROM json_each(?)
  `);
  const [lastId] = database.prepare('SELECT max(id) FROM orders').raw().get() as [number | null];
  const sink: Sink = {
    lastId: lastId ?? 0,
    async write(rows) {
      insert.run([JSON.stringify(rows)]);
      sink.lastId = rows.at(-1)?.id ?? sink.lastId;
    },
  };
  return sink;
}

/** Each batch is a whole gzip member, so the file is valid when it is cut back to a checkpoint. */
export async function openGzipFile(
  path: string,
  database: Database.Database,
  shutdown: Shutdown,
): Promise<Sink> {
  const file = await open(path, 'a');
  shutdown.defer('file', () => file.close());
  const save = database.prepare('REPLACE INTO file_checkpoint VALUES (1, ?, ?)');
  const saved = database.prepare('SELECT lastId, bytes FROM file_checkpoint').get() as
    { lastId: number; bytes: number } | undefined;

  const { size } = await file.stat();
  if (saved ? size < saved.bytes : size > 0) {
    throw new Error(`${path} does not match the database beside it. Export to a new folder.`);
  }
  if (saved) await file.truncate(saved.bytes);
  else save.run([0, 0]);

  const sink: Sink = {
    lastId: saved?.lastId ?? 0,
    async write(rows) {
      const lastId = rows.at(-1)?.id ?? sink.lastId;
      await file.appendFile(await compress(rows.map((row) => `${JSON.stringify(row)}\n`).join('')));
      // The bytes reach the disk before the checkpoint that vouches for them.
      await file.datasync();
      save.run([lastId, (await file.stat()).size]);
      sink.lastId = lastId;
    },
  };
  // gunzip refuses a file with no member, which an export of no rows would leave.
  if (!saved?.bytes) await sink.write([]);
  return sink;
}
