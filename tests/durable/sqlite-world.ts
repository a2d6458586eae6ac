import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { SqliteQueue } from 'rx-drain/sqlite';
import { newFolder } from './helpers';
import { openDatabase } from './sqlite-client';

/** Gives each test a file and a connection to it, and closes all that the test opens. */
export function useFile(driver) {
  let opened;
  const file = {
    folder: '',
    path: '',
    database: undefined,
    open: (path = file.path) => (opened.push(openDatabase(path, driver)), opened.at(-1)),
    queue: (options = {}, database = file.database) =>
      new SqliteQueue(database, { name: 'orders', pollMs: 10, ...options }),
    value: (sql, database = file.database) => Object.values(database.prepare(sql).all()[0])[0],
  };
  beforeEach(() => {
    opened = [];
    file.folder = newFolder();
    file.path = join(file.folder, 'app.db');
    file.database = file.open();
  });
  afterEach(() => {
    for (const database of opened) database.close();
    rmSync(file.folder, { recursive: true });
  });
  return file;
}
