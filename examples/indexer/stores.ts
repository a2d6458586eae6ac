// The queue of documents and the table of chunks, in SQLite or in PostgreSQL.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { Pool } from 'pg';
import type { Shutdown } from 'rx-drain';
import { PostgresQueue } from 'rx-drain/postgres';
import { SqliteQueue, type DeadLetter, type DurableQueue } from 'rx-drain/sqlite';

export interface Document {
  id: string;
  text: string;
}

export interface Chunk {
  document: string;
  place: number;
  text: string;
}

export interface Row extends Chunk {
  vector: string;
}

interface Stores {
  documents: DurableQueue<Document>;
  /** Writes all of the rows or none. A retry repeats a document's rows, so it ignores those. */
  insert(rows: Row[]): Promise<void>;
}

const TABLE = `CREATE TABLE IF NOT EXISTS chunks (
  document text, place integer, text text CHECK (length(text) <= 1000), vector text,
  PRIMARY KEY (document, place))`;

const queueOptions = {
  name: 'documents',
  leaseMs: 10_000,
  onDeadLetter: ({ id, error }: DeadLetter) => console.log(`Gave up on ${id}: ${error}`),
};

export function openSqlite(folder: string, shutdown: Shutdown): Stores {
  mkdirSync(folder, { recursive: true });
  // libsql is safe for one process. If several share a file, use node:sqlite (docs/stores.md).
  const queue = new Database(join(folder, 'queue.db'));
  shutdown.defer('queue', () => void queue.close());
  const index = new Database(join(folder, 'index.db'));
  shutdown.defer('index', () => void index.close());
  index.exec(TABLE);
  const sql = `INSERT INTO chunks
    SELECT value->>'document', value->>'place', value->>'text', value->>'vector'
    FROM json_each(?) WHERE true ON CONFLICT DO NOTHING`;
  // In libsql, a bare INSERT that finds the file locked can keep later ones from being committed.
  const write = index.transaction((json: string) => index.prepare(sql).run(json));
  return {
    documents: new SqliteQueue(queue, queueOptions),
    insert: async (rows) => void write.immediate(JSON.stringify(rows)),
  };
}

export async function openPostgres(connectionString: string, shutdown: Shutdown): Promise<Stores> {
  const pool = new Pool({ connectionString, connectionTimeoutMillis: 5_000 });
  // Without a listener, losing an idle connection would end the process.
  pool.on('error', (error) => console.error(String(error)));
  shutdown.defer('database', () => pool.end());
  await pool.query(TABLE);
  const sql = `INSERT INTO chunks
    SELECT * FROM json_populate_recordset(NULL::chunks, $1) ON CONFLICT DO NOTHING`;
  return {
    documents: new PostgresQueue(pool, queueOptions),
    insert: async (rows) => void (await pool.query(sql, [JSON.stringify(rows)])),
  };
}
