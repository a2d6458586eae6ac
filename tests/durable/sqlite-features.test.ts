import { Shutdown } from 'rx-drain';
import { takeItems } from './backend';
import { gate, outcomeOf, until } from './helpers';
import { drivers } from './sqlite-client';
import { useFile } from './sqlite-world';

const HOUR = 3_600_000;

describe.each(drivers)('SqliteQueue on %s', (driver) => {
  const file = useFile(driver);
  const stored = (database) =>
    file.value('SELECT group_concat(body) FROM rx_drain_items', database);
  afterEach(() => jest.restoreAllMocks());

  it("refuses BullMQ's spelling of a delay, which would run the item at once", async () => {
    await expect(file.queue().put(1, { delay: HOUR })).rejects.toThrow('delayMs');
    expect(stored(file.database)).toBeNull();
  });

  it('logs no trouble for the items that a clean stop puts back', async () => {
    const lines = [];
    const log = (fields) => lines.push(fields);
    const shutdown = new Shutdown({ logger: { info: log, warn: log } });
    await shutdown.spawn('warm-up', () => Promise.reject(new Error('no')), { critical: false });
    const queue = file.queue({ shutdown });
    await queue.put(1);
    let tries = 0;
    const fail = () => Promise.reject(new Error(`try ${++tries}`));
    void shutdown.spawn('work', () =>
      queue.consume(fail, { retry: { attempts: 2, delayMs: HOUR } }),
    );
    await until(() => tries > 0);
    shutdown.request();
    expect((await shutdown.done).totals.abandoned).toBe(1);
    expect(lines.at(-1)).toMatchObject({ drainOk: true, duringStop: [] });
  });

  describe('putSync', () => {
    it("commits and rolls back with the user's transaction", async () => {
      const queue = file.queue({ pollMs: 600_000 });
      const seen = takeItems(queue, 1);
      const other = file.open();
      for (const end of ['ROLLBACK', 'COMMIT']) {
        file.database.exec('BEGIN');
        queue.putSync(end);
        expect(stored(other)).toBeNull();
        file.database.exec(end);
      }
      expect(stored(other)).toBe('"COMMIT"');
      expect(await seen).toMatchObject([{ item: 'COMMIT' }]);
    });

    it("throws what put rejects with, and leaves the user's transaction usable", async () => {
      const queue = file.queue({ capacity: 1 });
      file.database.exec('BEGIN');
      queue.putSync(1);
      expect(() => queue.putSync(2)).toThrow(expect.objectContaining({ code: 'QUEUE_FULL' }));
      expect(() => queue.putSync(2, { key: '' })).toThrow('key must be');
      file.database.exec('COMMIT');
      await queue.close();
      expect(() => queue.putSync(3)).toThrow(expect.objectContaining({ code: 'QUEUE_CLOSED' }));
      expect(stored(file.open())).toBe('1');
    });

    it('commits by itself, and works again after another writer has refused it', () => {
      const queue = file.queue();
      const other = file.open();
      file.database.exec('PRAGMA busy_timeout = 0');
      other.exec('BEGIN IMMEDIATE');
      expect(() => queue.putSync(1)).toThrow(expect.objectContaining({ reason: 'locked' }));
      other.exec('CREATE TABLE theirs (x); COMMIT');
      queue.putSync(2);
      expect(stored(other)).toBe('2');
    });

    it('is named by the refusal of a transaction', async () => {
      await expect(file.queue().put(1, { transaction: file.database })).rejects.toThrow('putSync');
    });
  });

  it('syncs the commits that hold a put, and no other', async () => {
    const queue = file.queue();
    const levels = [];
    const exec = file.database.exec.bind(file.database);
    jest.spyOn(file.database, 'exec').mockImplementation((sql) => {
      if (sql === 'COMMIT') levels.push(file.value('PRAGMA synchronous'));
      return exec(sql);
    });
    await queue.put(1);
    await takeItems(queue, 1);
    expect(levels).toEqual([2, 1, 1]);
    expect(file.value('PRAGMA synchronous')).toBe(2);
  });

  it('takes back the items of a worker that died with its clock an hour ahead', async () => {
    const dying = file.queue({ leaseMs: 200 }, file.open());
    await dying.put(1);
    const { now } = Date;
    jest.spyOn(Date, 'now').mockImplementation(() => now() + HOUR);
    const handler = jest.fn(() => new Promise(() => {}));
    const subscription = dying.consume(handler).subscribe();
    await until(() => handler.mock.calls.length === 1);
    const [left] = file.database.prepare('SELECT lease, lease_until FROM rx_drain_items').all();
    jest.restoreAllMocks();
    subscription.unsubscribe();
    await dying.close();
    const restore = "UPDATE rx_drain_items SET state = 'claimed', lease = ?, lease_until = ?";
    file.database.prepare(restore).run(left.lease, left.lease_until);

    expect(left.lease_until).toBeGreaterThan(Date.now() + HOUR / 2);
    expect(await takeItems(file.queue({ leaseMs: HOUR * 2 }), 1)).toMatchObject([{ item: 1 }]);
  });

  it("does not mistake another worker's long lease for a wrong clock", async () => {
    const patient = file.queue({ leaseMs: HOUR }, file.open());
    await patient.put('held');
    const { open, opened } = gate();
    const outcome = outcomeOf(patient.consume(() => opened, { capacity: 0 }));
    const end = () => file.value('SELECT max(lease_until) FROM rx_drain_items');
    const before = (await until(end), end());
    const hasty = file.queue({ leaseMs: 100 });
    await hasty.put('other');
    await takeItems(hasty, 1);
    expect(end()).toBe(before);
    open();
    await Promise.all([patient.close(), outcome]);
  });

  it('opens no breaker for the stored retries of one item, and so gets past it', async () => {
    const queue = file.queue();
    for (const item of ['poison', 'good']) await queue.put(item, { key: 'a' });
    const seen = [];
    const handler = (item, { attempt }) => {
      if (seen.push(`${item} ${attempt}`) === 5) queue.close();
      if (item === 'poison') throw new Error('no');
    };
    const retry = { attempts: 4, delayMs: 1, requeue: true };
    await outcomeOf(queue.consume(handler, { retry, breaker: { failures: 2, openMs: 1 } }));
    expect(seen).toEqual(['poison 1', 'poison 2', 'poison 3', 'poison 4', 'good 1']);
  });

  it('passes on the turn of an item that is deleted by hand', async () => {
    const queue = file.queue();
    for (const id of ['stuck', 'next']) await queue.put(id, { id, key: 'a' });
    file.database.exec("DELETE FROM rx_drain_items WHERE id = 'stuck'");
    expect(await takeItems(queue, 1)).toMatchObject([{ item: 'next' }]);
  });

  if (driver === 'node:sqlite') {
    it('works on a connection that returns arrays and bigints', async () => {
      const { DatabaseSync } = process.getBuiltinModule('node:sqlite');
      const database = new DatabaseSync(file.path, { returnArrays: true, readBigInts: true });
      const queue = file.queue({ capacity: 5 }, database);
      await queue.put('bad', { id: 'bad', key: 'a' });
      await outcomeOf(
        queue.consume(() => (queue.close(), Promise.reject(new Error('no'))), {
          retry: { attempts: 1 },
        }),
      );
      expect(await queue.deadLetters()).toMatchObject([{ id: 'bad', body: '"bad"' }]);
      expect(await queue.requeueDeadLetters()).toBe(1);
      expect(await takeItems(file.queue({}, database), 1)).toMatchObject([{ item: 'bad' }]);
      expect(database.prepare('SELECT 1').all()).toEqual([[1n]]);
      database.close();
    });
  }
});
