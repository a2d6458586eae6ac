import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { takeItems } from './backend';
import { drivers } from './sqlite-client';
import { useFile } from './sqlite-world';

const SCHEMA = "SELECT sql FROM sqlite_master WHERE name LIKE 'rx_drain_%' ORDER BY name";
const VERSION = 'SELECT max(version) FROM rx_drain_schema';

/** A worker of the release that wrote version 1: its check, its claim and its acknowledgement. */
function takeAsVersion1(database) {
  database.exec('BEGIN IMMEDIATE');
  try {
    const [version] = Object.values(database.prepare(VERSION).all()[0]);
    if (version !== 1) return `locked out by version ${version}`;
    const table = 'rx_drain_items INDEXED BY rx_drain_items_by_state';
    const ready = "queue = 'orders' AND state = 'ready'";
    const [{ seq, body }] = database
      .prepare(`SELECT seq, body FROM ${table} WHERE ${ready} ORDER BY seq LIMIT 1`)
      .all();
    database.exec(`UPDATE ${table} SET state = 'claimed', claims = claims + 1, lease = 'old',
      lease_until = ${Date.now() + 30_000} WHERE ${ready} AND seq <= ${seq};
      DELETE FROM rx_drain_items WHERE seq = ${seq} AND lease = 'old'`);
    return JSON.parse(body);
  } finally {
    database.exec('COMMIT');
  }
}

describe.each(drivers)("SqliteQueue's format on %s", (driver) => {
  const file = useFile(driver);
  function openFixture(version) {
    const path = join(file.folder, `${version}.db`);
    copyFileSync(join(__dirname, `fixtures/version-${version}.db`), path);
    return file.open(path);
  }
  const itemsOf = (seen) => seen.map(({ item }) => item);

  it('migrates version 1 whole', async () => {
    const old = openFixture(1);
    const before = old.prepare('SELECT * FROM rx_drain_items').all();
    const queue = file.queue({ capacity: 3 }, old);
    await queue.put('keyed', { key: 'a' });
    expect(file.value(VERSION, old)).toBe(2);
    expect(old.prepare('SELECT * FROM rx_drain_items').all().slice(0, -1)).toEqual(
      before.map((row) => ({ ...row, key: null, blocked: 0, due_at: null, attempts: 0 })),
    );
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

  it('leaves a file to workers of version 1 until a new feature is used', async () => {
    const queue = file.queue();
    const old = file.open();
    await queue.put('plain');
    queue.putSync('in a transaction');
    await queue.put('overdue', { delayMs: 0 });
    await Promise.all([queue.stats(), queue.requeueDeadLetters(), queue.deleteDeadLetters()]);
    expect([takeAsVersion1(old), takeAsVersion1(old)]).toEqual(['plain', 'in a transaction']);
    await takeItems(file.queue(), 1);
    expect(file.value(VERSION)).toBe(1);

    await queue.put('too early for it', { delayMs: 60_000 });
    expect(takeAsVersion1(old)).toBe('locked out by version 2');
  });

  it("migrates at a breaker's first failed trial, whose item waits in the file", async () => {
    const queue = file.queue();
    await Promise.all([1, 2, 3].map((item) => queue.put(item)));
    const versions = [];
    const handler = () => {
      if (versions.push(file.value(VERSION)) < 4) throw new Error('down');
      void queue.close();
    };
    await queue.consume(handler, { breaker: { failures: 2, openMs: 1 } }).forEach(() => {});
    expect(versions).toEqual([1, 1, 1, 2]);
  });

  it('follows a migration by another connection, while it consumes', async () => {
    const seen = takeItems(file.queue(), 3, { concurrency: 3 });
    const other = file.queue({}, file.open());
    await other.put(0);
    await Promise.all([other.put(1, { key: 'a', delayMs: 50 }), other.put(2, { key: 'a' })]);
    expect(itemsOf(await seen)).toEqual([0, 1, 2]);
  });

  it('is back at version 1 after the rollback of the put that migrated it', async () => {
    const queue = file.queue();
    file.database.exec('BEGIN');
    queue.putSync('gone', { key: 'a' });
    file.database.exec('ROLLBACK');
    await queue.put('plain');
    expect(file.value(VERSION)).toBe(1);
    await queue.put('keyed', { key: 'a' });
    expect(itemsOf(await takeItems(queue, 2))).toEqual(['plain', 'keyed']);
  });

  it('reads version 2', async () => {
    const queue = file.queue({}, openFixture(2));
    expect(await queue.stats()).toEqual({ ready: 3, delayed: 1, claimed: 1, dead: 1 });
    expect(await queue.deadLetters()).toMatchObject([{ id: 'dead', error: 'Error: declined' }]);
    const seen = await takeItems(queue, 4, { concurrency: 4 });
    expect(itemsOf(seen)).toEqual(['claimed', 'retried', 'plain', 'blocked']);
  });

  it('is still written as version 2 was', async () => {
    await file.queue().put(1, { key: 'a' });
    expect(file.database.prepare(SCHEMA).all()).toEqual(openFixture(2).prepare(SCHEMA).all());
  });
});
