import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown } from 'rx-drain';
import { NEVER, Subject } from 'rxjs';
import { takeItems } from './backend';
import { bundle, gate, range, until } from './helpers';
import { drivers } from './sqlite-client';
import { useFile } from './sqlite-world';

describe.each(drivers)('a SqliteQueue on %s', (driver) => {
  const file = useFile(driver);
  const count = (state) =>
    file.value(`SELECT count(*) FROM rx_drain_items WHERE state = '${state}'`);
  const newLogger = () => ({ info() {}, warn: jest.fn(), error() {} });
  const fill = async (length, queue = file.queue({ maxWaiting: length })) => (
    await Promise.all(range(length).map((item) => queue.put(item))),
    queue
  );

  it('waits for a locked file, says so, and goes on, also past its lease', async () => {
    const queue = await fill(3, file.queue({ leaseMs: 100, lockTimeoutMs: 10 }));
    const [logger, other, work, signals] = [newLogger(), file.open(), gate(), []];
    const shutdown = new Shutdown({ logger });
    const handler = (_, { signal }) => (signals.push(signal), work.opened);
    shutdown.spawn('work', () => queue.consume(handler));
    await until(() => signals.length > 0);
    other.exec('BEGIN IMMEDIATE');
    await until(() => signals[0].aborted);
    expect(shutdown.snapshot().stages[0].storeError).toBe('locked');
    expect(logger.warn.mock.calls).toMatchObject([
      [{ warning: expect.stringMatching(/waiting for its store.*locked/) }, expect.anything()],
    ]);
    other.exec('COMMIT');
    work.open();
    await until(() => count('ready') + count('claimed') === 0);
    expect(shutdown.snapshot().stages[0]).not.toHaveProperty('storeError');
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true, items: [{ done: 3, failed: 0 }] });
  });

  it('keeps the acknowledgement of a paused consumer through a long wait', async () => {
    const queue = await fill(1, file.queue({ leaseMs: 100, lockTimeoutMs: 10 }));
    const [paused$, other, work] = [new Subject(), file.open(), gate()];
    const handler = jest.fn(() => work.opened);
    const shutdown = new Shutdown({ logger: newLogger() });
    shutdown.spawn('work', () => queue.consume(handler, { paused$ }));
    await until(() => handler.mock.calls.length === 1);
    other.exec('BEGIN IMMEDIATE');
    paused$.next(true);
    work.open();
    await sleep(600);
    other.exec('COMMIT');
    await until(() => count('claimed') + count('ready') === 0, 10_000);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true, items: [{ done: 1 }] });
  });

  it('stops at once while it waits for a locked file, if it holds nothing', async () => {
    const queue = await fill(1, file.queue({ lockTimeoutMs: 10 }));
    file.open().exec('BEGIN IMMEDIATE');
    const shutdown = new Shutdown({ graceMs: 600_000, logger: newLogger() });
    shutdown.spawn('work', () => queue.consume(() => {}));
    await until(() => shutdown.snapshot().stages[0].storeError);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true });
  });

  it('starts nothing that it may have lost in a stall, and names the stall', async () => {
    const queue = await fill(3, file.queue({ leaseMs: 100 }));
    const [logger, started] = [newLogger(), []];
    const shutdown = new Shutdown({ logger });
    function stall(item) {
      if (started.push(item) > 1) return;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
      // Another worker has finished them all meanwhile.
      file.database.exec('DELETE FROM rx_drain_items');
    }
    shutdown.spawn('work', () => queue.consume(stall, { capacity: 2 }));
    await until(() => shutdown.snapshot().items[0].handedBack === 2);
    await queue.put('later');
    await until(() => started.length > 1);
    shutdown.request();
    const { warnings } = await shutdown.done;
    expect(started).toEqual([0, 'later']);
    expect(warnings).toMatchObject([{ code: 'LEASE_EXPIRED' }]);
  });

  it('drains a file that is full to its last page', async () => {
    const queue = await fill(2_000);
    file.database.exec('VACUUM');
    const limit = file.value('PRAGMA page_count');
    file.database.exec(`PRAGMA max_page_count = ${limit}`);
    await expect(queue.put('x'.repeat(1e4))).rejects.toMatchObject({ reason: 'full' });
    expect(await takeItems(queue, 2_000, { capacity: 500 })).toHaveLength(2_000);
    expect(file.value('PRAGMA max_page_count')).toBeLessThan(limit + 8);
    await file.queue().put('more');
  });

  it('keeps a full file from growing under a producer that takes all the room', async () => {
    const queue = file.queue();
    file.database.exec('PRAGMA max_page_count = 60');
    let handled = 0;
    const consumer = queue.consume(() => void handled++, { capacity: 50 }).subscribe();
    while (handled < 2_000)
      await Promise.allSettled(range(200).map(() => queue.put('x'.repeat(300))));
    consumer.unsubscribe();
    await queue.close();
    expect(file.value('PRAGMA page_count')).toBeLessThan(70);
  });

  it('releases 60,000 claims in one commit at the deadline', async () => {
    const queue = await fill(60_000);
    const shutdown = new Shutdown({ graceMs: 0, cleanupMs: 60_000, logger: newLogger() });
    shutdown.spawn('work', () => queue.consume(() => NEVER, { capacity: 60_000 }));
    await until(() => shutdown.snapshot().totals.accepted === 60_000);
    const exec = jest.spyOn(file.database, 'exec');
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ items: [{ handedBack: 60_000 }] });
    expect(count('ready')).toBe(60_000);
    expect(exec.mock.calls.filter(([sql]) => sql === 'COMMIT').length).toBeLessThan(4);
  });

  it('handles 16 items of 10 MB at a concurrency of 16 in a heap of 128 MB', async () => {
    const queue = file.queue();
    for (const item of range(16)) await queue.put({ item, text: 'x'.repeat(1e7) });
    const args = [
      '--no-warnings',
      '--max-old-space-size=128',
      bundle(join(__dirname, 'large-items.ts')),
    ];
    const { status, stdout } = spawnSync(process.execPath, [...args, driver, file.path]);
    expect([status, String(stdout), count('ready')]).toEqual([0, '160000000\n', 0]);
  });

  it('switches no attached file to WAL', () => {
    const other = join(file.folder, 'other.db');
    file.database.exec(`ATTACH '${other}' AS other; CREATE TABLE other.notes (text)`);
    file.queue();
    const modes = ['main', 'other'].map((name) => file.value(`PRAGMA ${name}.journal_mode`));
    expect(modes).toEqual(['wal', 'delete']);
  });
});
