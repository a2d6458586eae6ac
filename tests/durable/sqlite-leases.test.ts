import { from } from 'rxjs';
import { gate, outcomeOf, range, until } from './helpers';
import { drivers } from './sqlite-client';
import { useFile } from './sqlite-world';

const HOUR = 3_600_000;

describe.each(drivers)('the leases of a SqliteQueue on %s', (driver) => {
  const file = useFile(driver);
  const rows = () => file.value('SELECT count(*) FROM rx_drain_items');
  afterEach(() => jest.restoreAllMocks());

  /** As when the machine wakes from sleep: the monotonic clock does not follow. */
  function jump(ms) {
    const { now } = Date;
    jest.spyOn(Date, 'now').mockImplementation(() => now() + ms);
  }

  it('survive a clock that jumps ahead, if no other worker has come', async () => {
    const queue = file.queue();
    await queue.put('slow');
    const { open, opened } = gate();
    const seen = [];
    const handler = (item) => (seen.push(item), opened);
    const outcome = outcomeOf(queue.consume(handler, { concurrency: 3 }));
    await until(() => seen.length === 1);
    jump(HOUR);
    await queue.put('next');
    await until(() => seen.includes('next'));
    open();
    await Promise.all([queue.close(), outcome]);
    expect(seen).toEqual(['slow', 'next']);
  });

  it('survive a stall, however many acknowledgements wait behind it', async () => {
    const queue = file.queue();
    await Promise.all(range(2_500).map((item) => queue.put(item)));
    const sizes = [];
    const handler = (items) => void (sizes.push(items.length) === 1 && jump(HOUR));
    const outcome = outcomeOf(queue.consumeBatches(handler, { size: 2_500, lingerMs: HOUR }));
    await until(() => sizes.length > 0);
    await until(() => rows() === 0);
    await Promise.all([queue.close(), outcome]);
    expect(sizes).toEqual([2_500]);
  });

  it('once lost, keep a checkpoint from passing their item until it has come again', async () => {
    const queue = file.queue({ leaseMs: 100 });
    for (const item of range(3)) await queue.put(item);
    const [{ open, opened }, signals, checkpoints] = [gate(), [], []];
    const handler = (item, { signal }) => (item > 0 ? [] : (signals.push(signal), from(opened)));
    const options = { concurrency: 3, onCheckpoint: (item) => void checkpoints.push(item) };
    const outcome = outcomeOf(queue.consume(handler, options));
    await until(() => rows() === 1);
    file.database.exec("UPDATE rx_drain_items SET state = 'ready', lease = NULL, due_at = 9e15");
    await until(() => signals[0].aborted);
    file.database.exec('UPDATE rx_drain_items SET due_at = NULL');
    await until(() => signals.length === 2);
    expect(checkpoints).toEqual([]);
    open();
    await Promise.all([queue.close(), outcome]);
    expect(checkpoints).toEqual([2]);
  });

  it('once known to be lost, interrupt what runs and start nothing that waits', async () => {
    const queue = file.queue({ leaseMs: 100 });
    for (const item of ['running', 'waiting']) await queue.put(item, { key: item });
    const { open, opened } = gate();
    const signals = new Map();
    const handler = (item, { signal }) => (signals.set(item, signal), opened);
    const outcome = outcomeOf(queue.consume(handler, { capacity: 2 }));
    await until(() => signals.size === 1);
    const takeOver = `UPDATE rx_drain_items SET lease = '${HOUR}ms:other', lease_until = ?`;
    file.database.prepare(takeOver).run(Date.now() + HOUR);
    await queue.put('own');
    // A lease that has been renewed shows that the consumer has asked about the others too.
    const end = () => file.value('SELECT lease_until FROM rx_drain_items WHERE key IS NULL');
    const first = (await until(end), end());
    await until(() => end() > first);
    open();
    await until(() => rows() === 2);
    await queue.close();
    expect(await outcome).toEqual({ results: [undefined] });
    expect([...signals.keys()]).toEqual(['running', 'own']);
    expect(signals.get('running').aborted).toBe(true);
  });
});
