import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Database from 'libsql';
import { SqliteQueue } from 'rx-drain/sqlite';
import { blockedSuite } from '../lease-suite.mjs';

export default blockedSuite({
  backend: 'SQLite',
  start() {
    const url = mkdtempSync(join(tmpdir(), 'rx-drain-bench-'));
    return { url, stop: () => rmSync(url, { recursive: true }) };
  },
  async withQueue(folder, name, work) {
    const database = new Database(join(folder, `${name}.db`));
    const result = await work(new SqliteQueue(database, { name }));
    database.exec('PRAGMA wal_checkpoint(TRUNCATE)');
    database.close();
    return result;
  },
});
