import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SqliteQueue, StoreError } from 'rx-drain/sqlite';
import { takeItems } from './backend';
import { crashRun } from './crash';
import { gate, newFolder, outcomeOf, range, until } from './helpers';
import { drivers, openDatabase } from './sqlite-client';

const FIXTURE = join(__dirname, 'fixtures/version-1.db');

describe.each(drivers)('SqliteQueue on %s', (driver) => {
  let folder, path, database, opened;
  const open = (file = path) => (opened.push(openDatabase(file, driver)), opened.at(-1));
  const queueOn = (connection = database, options = {}) =>
    new SqliteQueue(connection, { name: 'orders', pollMs: 10, ...options });
  const value = (sql, connection = database) => Object.values(connection.prepare(sql).all()[0])[0];
  const rows = () => value('SELECT count(*) FROM rx_drain_items');
  const failure = (reason) => expect.objectContaining({ code: 'STORE_FAILED', reason });

  async function bury(ids, options = {}) {
    const queue = queueOn(database, options);
    for (const id of ids) await queue.put({ id }, { id });
    const handler = (_, { id }) => {
      if (id === ids.at(-1)) queue.close();
      throw new Error(`no ${id}`);
    };
    await outcomeOf(queue.consume(handler, { retry: { attempts: 1 } }));
  }

  beforeEach(() => {
    folder = newFolder();
    path = join(folder, 'app.db');
    opened = [];
    database = open();
  });
  afterEach(() => {
    for (const connection of opened) connection.close();
    rmSync(folder, { recursive: true });
  });

  it('gives an idle consumer what its own connection puts, without a poll', async () => {
    const queue = queueOn(database, { pollMs: 600_000, leaseMs: 600_000 });
    const allStarted = gate();
    const started = [];
    const handler = (item) => (started.push(item), allStarted.opened);
    const consumed = outcomeOf(queue.consume(handler, { concurrency: 3 }));
    await Promise.all(range(3).map((item) => queue.put(item)));
    await until(() => started.length === 3, 10_000).finally(() => {
      allStarted.open();
      return queue.close();
    });
    await consumed;
    expect(started).toEqual([0, 1, 2]);
  });

  describe('its file', () => {
    it("is in WAL with full sync, and the rest stays the user's", async () => {
      database.exec(`PRAGMA user_version = 7; PRAGMA busy_timeout = 1234;
        PRAGMA synchronous = OFF; CREATE TABLE items (id)`);
      await queueOn().put(1);
      const pragmas = [
        'journal_mode',
        'synchronous',
        'user_version',
        'application_id',
        'busy_timeout',
      ];
      expect(pragmas.map((name) => value(`PRAGMA ${name}`))).toEqual(['wal', 2, 7, 0, 1234]);
      const others =
        "SELECT group_concat(name) FROM sqlite_master WHERE name NOT LIKE 'rx_drain_%'";
      expect(value(others)).toBe('items');
    });

    it('takes one commit for all the puts of one turn, over all its queues', async () => {
      const queues = [queueOn(), queueOn(database, { name: 'mail' })];
      const exec = jest.spyOn(database, 'exec');
      await Promise.all(range(256).map((item) => queues[item % 2].put(item)));
      expect(exec.mock.calls.filter(([sql]) => sql === 'COMMIT')).toHaveLength(1);
      expect(value('SELECT count(*) FROM rx_drain_items', open())).toBe(256);
    });

    it('keeps the order of puts in one commit, and the first of each id', async () => {
      const queue = queueOn(database, { capacity: 100 });
      const puts = range(250).map((item) =>
        queue.put(item, { id: `item-${item >> 1}`, ifExists: 'ignore' }),
      );
      const outcomes = await Promise.allSettled(puts);
      expect(outcomes.map(({ reason }) => !reason)).toEqual(range(250).map((item) => item < 200));
      const seen = await takeItems(queue, 100, { capacity: 50 });
      expect(seen.map(({ item }) => item)).toEqual(range(100).map((item) => item * 2));
    });

    it('does not grow as items pass through', async () => {
      const pages = [];
      for (let round = 0; round < 4; round++) {
        const queue = queueOn();
        await Promise.all(range(1_000).map(() => queue.put('x'.repeat(100))));
        await takeItems(queue, 1_000, { concurrency: 100 });
        pages.push(value('PRAGMA page_count'));
      }
      expect(rows()).toBe(0);
      expect(pages[3]).toBeLessThan(pages[0] * 1.2);
    });

    it('keeps queues apart, whatever their names', async () => {
      const names = ['orders', "x'; DROP TABLE rx_drain_items; --"];
      const queues = names.map((name) => queueOn(database, { name, capacity: 1 }));
      for (const [item, queue] of queues.entries()) await queue.put(item, { id: 'same' });
      expect(await takeItems(queues[1], 1)).toMatchObject([{ item: 1 }]);
      expect(rows()).toBe(1);
    });

    it('reads version 1', async () => {
      copyFileSync(FIXTURE, join(folder, 'old.db'));
      const old = open(join(folder, 'old.db'));
      const queue = queueOn(old, { capacity: 2 });
      await expect(queue.put(1)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
      expect(await queue.deadLetters()).toEqual([
        {
          id: 'dead',
          body: '{"order":"dead"}',
          reason: 'failed',
          error: 'Error: card declined',
          attempts: 0,
          deadAt: new Date(1_700_000_001_000),
        },
      ]);
      expect(await takeItems(queue, 2)).toEqual([
        { id: 'claimed', item: { order: 'claimed' }, redelivered: true },
        { id: 'ready', item: { order: 'ready' }, redelivered: false },
      ]);
      expect(await takeItems(queueOn(old, { name: 'mail' }), 1)).toMatchObject([{ item: 'héllo' }]);
      expect(value('SELECT name FROM customers', old)).toBe('kept');
    });

    it('is refused, and left alone, if it is of a newer version', () => {
      database.exec(
        'CREATE TABLE rx_drain_schema (version); INSERT INTO rx_drain_schema VALUES (3)',
      );
      const before = readFileSync(path);
      expect(queueOn).toThrow(failure('incompatible'));
      expect(queueOn).toThrow('schema version 3, and this release works on version 2. Upgrade');
      expect(readFileSync(path).equals(before)).toBe(true);
    });

    it('is no longer written once a newer release has migrated it', async () => {
      const queue = queueOn();
      open().exec('UPDATE rx_drain_schema SET version = 3');
      await expect(queue.put(1)).rejects.toEqual(failure('incompatible'));
      expect(rows()).toBe(0);
    });
  });

  describe('its bound', () => {
    it('holds across connections, and takes a repeated id even when full', async () => {
      const queues = [database, open()].map((each) => queueOn(each, { capacity: 5 }));
      const puts = range(20).map((item) => queues[item % 2].put(item, { id: `item-${item}` }));
      const outcomes = await Promise.allSettled(puts);
      expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(5);
      await queues[1].put(0, { id: 'item-0' });
      expect(rows()).toBe(5);
    });

    it('leaves out dead letters, and follows rows that are deleted by hand', async () => {
      await bury(['a']);
      const queue = queueOn(database, { capacity: 1 });
      await queue.put(1, { id: 'b' });
      await expect(queue.put(2)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
      database.exec('DELETE FROM rx_drain_items');
      await queue.put(3);
      await expect(queue.put(4)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    });
  });

  describe('its leases', () => {
    it('are renewed while work runs, through a drain too', async () => {
      const queue = queueOn(database, { leaseMs: 150 });
      await queue.put(1);
      const { open: finish, opened: finished } = gate();
      const outcome = outcomeOf(queue.consume(() => finished.then(() => 'done')));
      const expiry = () => value('SELECT lease_until FROM rx_drain_items');
      await until(expiry);
      const first = expiry();
      queue.close();
      await until(() => expiry() > first + 300);
      finish();
      expect(await outcome).toEqual({ results: ['done'] });
    });

    it('survive a blocked event loop, if no other worker has come', async () => {
      const queue = queueOn(database, { leaseMs: 100 });
      await Promise.all(range(4).map((item) => queue.put(item)));
      const handler = jest.fn((item) => {
        if (item === 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
      });
      const outcome = outcomeOf(queue.consume(handler, { capacity: 2 }));
      await until(() => rows() === 0);
      await queue.close();
      expect(await outcome).toEqual({ results: [] });
      expect(handler).toHaveBeenCalledTimes(4);
    });

    it('once lost, show as a redelivery, and the consumer goes on', async () => {
      const queue = queueOn();
      await queue.put(1, { id: 'lost' });
      const handler = (_, { redelivered }) => {
        if (!redelivered)
          database.exec("UPDATE rx_drain_items SET lease = 'other', lease_until = 0");
        return [redelivered];
      };
      const outcome = outcomeOf(queue.consume(handler));
      await until(() => rows() === 0);
      await queue.close();
      expect(await outcome).toEqual({ results: [false, true] });
    });
  });

  describe('its dead letters', () => {
    it('are listed page by page, and keep their ids until deleted', async () => {
      await bury(['a', 'b', 'c']);
      const queue = queueOn();
      await queue.put('ignored', { id: 'b', ifExists: 'ignore' });
      expect(await queue.deadLetters({ limit: 1, offset: 1 })).toMatchObject([
        { id: 'b', body: '{"id":"b"}', reason: 'failed', error: 'Error: no b' },
      ]);
      expect(await queue.deleteDeadLetter('b')).toBe(true);
      await queue.put('new', { id: 'b' });
      expect(await queue.deleteDeadLetter('b')).toBe(false);
      expect((await queue.deadLetters()).map(({ id }) => id)).toEqual(['a', 'c']);
      await expect(queue.deadLetters({ limit: 0 })).rejects.toThrow('limit must be');
    });

    it('are requeued with a fresh start', async () => {
      await bury(['a']);
      database.exec('UPDATE rx_drain_items SET crashes = 5');
      const queue = queueOn(database, { pollMs: 600_000, leaseMs: 600_000 });
      const seen = takeItems(queue, 1);
      expect(await queue.requeueDeadLetter('unknown')).toBe(false);
      expect(await queue.requeueDeadLetter('a')).toBe(true);
      expect(await seen).toEqual([{ id: 'a', item: { id: 'a' }, redelivered: true }]);
      expect(await queue.deadLetters()).toEqual([]);
    });
  });

  describe('when the file is', () => {
    it('locked, waits without blocking, and then gives up clearly', async () => {
      database.exec('PRAGMA busy_timeout = 600000');
      const [hasty, patient] = [20, 60_000].map((lockTimeoutMs) =>
        queueOn(database, { lockTimeoutMs }),
      );
      const other = open();
      other.exec('BEGIN IMMEDIATE');
      const waiting = patient.put('patient');
      await expect(hasty.put('hasty')).rejects.toEqual(failure('locked'));
      other.exec('COMMIT');
      await waiting;
      expect(value('SELECT group_concat(body) FROM rx_drain_items')).toBe('"patient"');
    });

    it('locked before the tables exist, throws from the constructor', () => {
      open().exec('BEGIN EXCLUSIVE');
      expect(() => queueOn(database, { lockTimeoutMs: 20 })).toThrow(failure('locked'));
    });

    it('locked against readers for a while, works afterwards', async () => {
      database.exec('CREATE TABLE customers (name)');
      const other = open();
      other.exec('BEGIN EXCLUSIVE');
      expect(() => queueOn(database, { lockTimeoutMs: 0 })).toThrow(failure('locked'));
      other.exec('COMMIT');
      const theirs = queueOn(other);
      const ours = queueOn(database, { lockTimeoutMs: 100 });
      await theirs.put(1);
      await ours.put(2);
      expect(rows()).toBe(2);
    });

    it("in the user's own transaction, stays out of it", async () => {
      const queue = queueOn();
      database.exec('BEGIN');
      const put = queue.put(1);
      expect(await Promise.race([put, sleep(30, 'waiting')])).toBe('waiting');
      database.exec('ROLLBACK');
      await put;
      expect(rows()).toBe(1);
    });

    it('full, acknowledges only what fitted', async () => {
      const queue = queueOn();
      database.exec(`PRAGMA max_page_count = ${value('PRAGMA page_count') + 10}`);
      const outcomes = await Promise.allSettled(range(20).map(() => queue.put('x'.repeat(8_000))));
      const refusals = outcomes.filter(({ reason }) => reason);
      expect(refusals.length).toBeGreaterThan(0);
      for (const { reason } of refusals) expect(reason).toEqual(failure('full'));
      const stored = 20 - refusals.length;
      expect(rows()).toBe(stored);
      database.exec('PRAGMA max_page_count = 100000');
      expect(await takeItems(queue, stored)).toHaveLength(stored);
    });

    it('full, still commits the acknowledgement that came with a put', async () => {
      const queue = queueOn();
      await queue.put(1);
      database.exec(`PRAGMA max_page_count = ${value('PRAGMA page_count')}`);
      let refusal;
      const handler = () => {
        refusal = queue.put('x'.repeat(50_000)).catch((error) => error);
        queue.close();
      };
      expect(await outcomeOf(queue.consume(handler))).toEqual({ results: [] });
      expect(await refusal).toEqual(failure('full'));
      expect(rows()).toBe(0);
    });

    it('read-only, refuses puts and fails consumers before any handler runs', async () => {
      const queue = queueOn();
      await queue.put(1);
      database.exec('PRAGMA query_only = ON');
      await expect(queue.put(2)).rejects.toEqual(failure('read-only'));
      const handler = jest.fn();
      expect(await outcomeOf(queue.consume(handler))).toEqual({ error: failure('read-only') });
      expect(handler).not.toHaveBeenCalled();

      const fresh = open(join(folder, 'fresh.db'));
      fresh.exec('PRAGMA query_only = ON');
      expect(() => queueOn(fresh)).toThrow(failure('read-only'));
    });

    it('not a database, throws from the constructor', () => {
      writeFileSync(join(folder, 'notes.db'), 'These are notes, not a database.\n'.repeat(50));
      const make = () => queueOn(open(join(folder, 'notes.db')));
      expect(make).toThrow(StoreError);
      expect(make).toThrow(failure('corrupt'));
    });

    it('corrupt, acknowledges nothing', async () => {
      await queueOn().put(1);
      database.exec('PRAGMA wal_checkpoint(TRUNCATE)');
      const roots =
        "SELECT rootpage FROM sqlite_master WHERE tbl_name = 'rx_drain_items' AND rootpage";
      const size = value('PRAGMA page_size');
      const bytes = readFileSync(path);
      for (const { rootpage } of database.prepare(roots).all()) {
        bytes.fill(0xff, (rootpage - 1) * size, rootpage * size);
      }
      writeFileSync(join(folder, 'torn.db'), bytes);
      const queue = queueOn(open(join(folder, 'torn.db')));
      await expect(queue.put(2)).rejects.toEqual(failure('corrupt'));
      await expect(queue.deadLetters()).rejects.toEqual(failure('corrupt'));
      expect(await outcomeOf(queue.consume(() => {}))).toEqual({ error: failure('corrupt') });
    });

    it('closed under it, fails puts and idle consumers', async () => {
      const own = openDatabase(path, driver);
      const queue = queueOn(own);
      const outcome = outcomeOf(queue.consume(() => {}));
      await queue.put(1);
      await until(() => rows() === 0);
      own.close();
      await expect(queue.put(2)).rejects.toEqual(failure('disconnected'));
      expect(await outcome).toEqual({ error: failure('disconnected') });
    });
  });

  it('names a bad argument, before it touches the file', () => {
    expect(() => queueOn(path)).toThrow('database must be an open SQLite connection');
    for (const option of ['leaseMs', 'pollMs', 'lockTimeoutMs', 'capacity']) {
      expect(() => queueOn(database, { [option]: -1 })).toThrow(`${option} must be`);
    }
    expect(value('SELECT count(*) FROM sqlite_master')).toBe(0);
  });

  it('loses no acknowledged item in 10 kills', async () => {
    const target = { kind: driver, address: path };
    const figures = await crashRun({ target, name: 'orders', kills: 10, seed: 20_251 });
    expect(figures).toMatchObject({ lost: 0, outOfOrder: 0, deadLetters: 0 });
    expect(figures.keyMarks).toBeGreaterThan(0);
    expect(figures.acknowledged).toBeGreaterThan(0);
    // A kill can repeat no more than the 32 items that its worker held.
    expect(figures.duplicates).toBeLessThanOrEqual(10 * 32);
  }, 180_000);
});
