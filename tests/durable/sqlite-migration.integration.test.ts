import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { bundle, range } from './helpers';
import { expectWhole } from './recorded';
import { drivers } from './sqlite-client';
import { useFile } from './sqlite-world';

const ROWS = 50_000;
const VERSIONS = 'SELECT group_concat(version) FROM rx_drain_schema';

describe.each(drivers)('the migration of a SQLite file on %s', (driver) => {
  const file = useFile(driver);
  let path, database;

  /** A file of version 1, with enough rows for a migration to take a while. */
  beforeEach(() => {
    path = join(file.folder, 'old.db');
    copyFileSync(join(__dirname, 'fixtures/b0a6d25/sqlite-1.db'), path);
    database = file.open(path);
    database.exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${ROWS})
      INSERT INTO rx_drain_items (queue, id, put_at, body) SELECT 'bulk', i, 0, i FROM n;
      PRAGMA wal_checkpoint(TRUNCATE)`);
  });

  /** Lets the processes open the file at the same moment, and gives their exit codes or signals. */
  async function openIn(count, dieAt?) {
    const program = bundle(join(__dirname, 'sqlite-opener.ts'));
    const args = ['--no-warnings', program, JSON.stringify({ path, driver, dieAt })];
    const children = range(count).map(() =>
      spawn(process.execPath, args, { stdio: ['pipe', 'pipe', 'inherit'] }),
    );
    const exits = children.map((child) => once(child, 'exit'));
    await Promise.all(children.map((child) => once(child.stdout, 'data')));
    for (const child of children) child.stdin.end();
    return (await Promise.all(exits)).map(([code, signal]) => code ?? signal);
  }

  async function expectMigrated(openers) {
    expect(file.value(VERSIONS, database)).toBe('2');
    expect(file.value('PRAGMA integrity_check', database)).toBe('ok');
    const readyIn = async (name) => (await file.queue({ name }, database).stats()).ready;
    expect([await readyIn('bulk'), await readyIn('openers')]).toEqual([ROWS, openers]);
    await expectWhole(file.queue({}, database), {});
  }

  it('happens once, though six processes race for it', async () => {
    expect(await openIn(6)).toEqual([0, 0, 0, 0, 0, 0]);
    await expectMigrated(6);
  });

  it.each(['CREATE INDEX rx_drain_items_by_key', 'UPDATE rx_drain_schema', 'COMMIT'])(
    'loses nothing to a SIGKILL before %s',
    async (dieAt) => {
      const contents = () =>
        JSON.stringify(
          ['sqlite_master', 'rx_drain_items', 'rx_drain_queues', 'rx_drain_schema'].map((table) =>
            database.prepare(`SELECT * FROM ${table}`).all(),
          ),
        );
      const before = contents();
      expect(await openIn(1, dieAt)).toEqual(['SIGKILL']);
      expect(statSync(`${path}-wal`).size).toBeGreaterThan(100_000);
      expect(contents() === before).toBe(true);
      expect(await openIn(1)).toEqual([0]);
      await expectMigrated(1);
    },
  );
});
