import { join } from 'node:path';
import Database from 'libsql';
import { testIndexer } from './indexer';
import { scratchFolder } from './process';

testIndexer(() => {
  const folder = scratchFolder();
  async function withIndex(use) {
    const index = new Database(join(folder, 'index.db'));
    try {
      index.exec('PRAGMA busy_timeout = 10000');
      return await use(index);
    } finally {
      index.close();
    }
  }
  return {
    flags: ['--folder', folder],
    count: (sql) => withIndex((index) => index.prepare(sql).get().n),
    outage: (wait) =>
      withIndex(async (index) => {
        index.exec('BEGIN EXCLUSIVE');
        await wait();
        index.exec('ROLLBACK');
      }),
  };
});
