import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { takeItems } from './backend';
import { expectWhole } from './recorded';
import { drivers } from './sqlite-client';
import { useFile } from './sqlite-world';

const SCHEMA = "SELECT sql FROM sqlite_master WHERE name LIKE 'rx_drain_%' ORDER BY name";
const VERSION = 'SELECT max(version) FROM rx_drain_schema';

describe.each(drivers)("SqliteQueue's format on %s", (driver) => {
  const file = useFile(driver);
  function openCopy(name) {
    const path = join(file.folder, 'old.db');
    copyFileSync(join(__dirname, 'fixtures', name), path);
    return file.open(path);
  }
  const openFixture = (version) => openCopy(`version-${version}.db`);
  const itemsOf = (seen) => seen.map(({ item }) => item);

  it('migrates version 1 whole as it opens', async () => {
    const old = openFixture(1);
    const before = old.prepare('SELECT * FROM rx_drain_items').all();
    const queue = file.queue({ capacity: 3 }, old);
    expect(file.value(VERSION, old)).toBe(2);
    const added = { key: null, blocked: 0, due_at: null, attempts: 0 };
    expect(old.prepare('SELECT * FROM rx_drain_items').all()).toEqual(
      before.map((row) => ({ ...row, ...added, lease: row.lease && `30000ms:${row.lease}` })),
    );
    await queue.put('keyed', { key: 'a' });
    await expect(queue.put(1)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    expect(await queue.stats()).toEqual({ ready: 2, delayed: 0, claimed: 1, dead: 1 });
    expect(await queue.requeueDeadLetter('dead')).toBe(true);
    const seen = await takeItems(queue, 4);
    expect(itemsOf(seen)).toEqual(
      expect.arrayContaining([
        ...['dead', 'claimed', 'ready'].map((order) => ({ order })),
        'keyed',
      ]),
    );
    expect(itemsOf(await takeItems(file.queue({ name: 'mail' }, old), 1))).toEqual(['héllo']);
    expect(file.value('SELECT name FROM customers', old)).toBe('kept');
    expect(file.value('PRAGMA integrity_check', old)).toBe('ok');
  });

  it.each([
    ['b0a6d25/sqlite-1.db', {}],
    ['337b0ac/sqlite-2.db', { delay: true, key: true }],
  ])('opens %s whole', async (name, features) => {
    const old = openCopy(name);
    await expectWhole(file.queue({}, old), features);
    expect(file.value('PRAGMA integrity_check', old)).toBe('ok');
  });

  it('keeps a claim of version 1 until its lease ends', async () => {
    const old = openCopy('b0a6d25/sqlite-1.db');
    // Read as a length, this lease would be over at once.
    old.exec(`UPDATE rx_drain_items SET lease = 'a' || lease, lease_until = ${Date.now() + 30_000}
      WHERE id = 'claimed'`);
    const end = () => file.value('SELECT max(lease_until) FROM rx_drain_items', old);
    const before = end();
    await takeItems(file.queue({}, old), 4, { capacity: 0 });
    expect(end()).toBe(before);
  });

  it('reads version 2', async () => {
    const queue = file.queue({}, openFixture(2));
    expect(await queue.stats()).toEqual({ ready: 3, delayed: 1, claimed: 1, dead: 1 });
    expect(await queue.deadLetters()).toMatchObject([{ id: 'dead', error: 'Error: declined' }]);
    const seen = await takeItems(queue, 4, { concurrency: 4 });
    expect(itemsOf(seen)).toEqual(['claimed', 'retried', 'plain', 'blocked']);
  });

  it('is still written as version 2 was', () => {
    file.queue();
    expect(file.database.prepare(SCHEMA).all()).toEqual(openFixture(2).prepare(SCHEMA).all());
  });
});
