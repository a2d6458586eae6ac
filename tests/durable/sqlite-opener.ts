// Opens a SQLite file in a process of its own, when its input ends, and puts one item. With `dieAt`,
// it runs its SQL only as far as that text, and is then killed.
import { SqliteQueue } from 'rx-drain/sqlite';
import { openDatabase } from './sqlite-client';

const { path, driver, dieAt } = JSON.parse(process.argv[2]);
const database = openDatabase(path, driver);
// So small that uncommitted pages reach the disk.
database.exec('PRAGMA cache_size = 10');

function exec(sql) {
  if (!dieAt || !sql.includes(dieAt)) return database.exec(sql);
  database.exec(sql.slice(0, sql.indexOf(dieAt)));
  process.kill(process.pid, 'SIGKILL');
}

process.stdin.resume().on('end', async () => {
  const connection = { exec, prepare: (sql) => database.prepare(sql) };
  const queue = new SqliteQueue(connection, { name: 'openers', lockTimeoutMs: 30_000 });
  await queue.put(process.pid, { key: 'a' });
});
console.log('ready');
