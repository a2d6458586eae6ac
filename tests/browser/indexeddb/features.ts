import { IndexedDbQueue } from 'rx-drain/indexeddb';
import { takeItems, useBackend } from '../../durable/backend';
import { gate, outcomeOf, range, until } from '../../durable/helpers';
import { backend } from './backend';
import { openDatabase, recordsOf, resultOf } from './client';

const itemsOf = (seen) => seen.map(({ item }) => item);

/** What only this queue does, as far as one page can show it. */
export function features() {
  const world = useBackend(backend);
  const notes = (options = {}) => world.queue({ latestBy: (text) => text[0], ...options });

  it('carries what structured clone can, and files stay readable when their item is over', async () => {
    const file = new File(['text'], 'a.txt', { type: 'text/plain', lastModified: 7 });
    const rest = { at: new Date(5), map: new Map([[1n, new Uint8Array([2])]]) };
    const queue = world.queue();
    await queue.put({ file, rest });
    const [{ item }] = await takeItems(queue, 1);
    expect(item.rest).toEqual(rest);
    expect(item.file).toMatchObject({ name: 'a.txt', type: 'text/plain', lastModified: 7 });
    expect(await item.file.text()).toBe('text');
    expect(await recordsOf(world.name, 'items')).toEqual([]);
  });

  it('keeps the file of a dead letter, and describes it', async () => {
    const queue = world.queue({ onDeadLetter: () => queue.close() });
    await queue.put(new File(['text'], 'a.txt', { type: 'text/plain' }));
    await outcomeOf(
      queue.consume(() => Promise.reject(new Error('no')), { retry: { attempts: 1 } }),
    );
    const next = world.queue();
    expect(await next.deadLetters()).toMatchObject([
      { body: '{"name":"a.txt","type":"text/plain","size":4}' },
    ]);
    await next.requeueDeadLetters();
    expect(await (await takeItems(next, 1))[0].item.text()).toBe('text');
  });

  it('lists and removes unfinished items', async () => {
    const queue = await world.fill(range(3));
    await queue.put('late', { id: 'late', delayMs: 3_600_000 });
    expect([await queue.remove('item-1'), await queue.remove('item-1')]).toEqual([true, false]);
    expect(await queue.list({ offset: 1 })).toEqual([
      { id: 'item-2', item: 2, state: 'ready', attempts: 0 },
      { id: 'late', item: 'late', state: 'delayed', attempts: 0 },
    ]);
    expect(itemsOf(await queue.list({ limit: 1 }))).toEqual([0]);
  });

  it('replaces a waiting item in its place under latestBy, even in a full queue', async () => {
    const queue = notes({ capacity: 2 });
    await Promise.all(['a1', 'b1', 'a2'].map((text) => queue.put(text, { id: text[0] })));
    await queue.put('a3', { id: 'a' });
    expect(itemsOf(await takeItems(queue, 2))).toEqual(['a3', 'b1']);
    expect(await world.stored()).toBe(0);
  });

  it.each([
    ['retried', { retry: { attempts: 5, delayMs: 1, requeue: true } }],
    ['buried', { retry: { attempts: 1 } }],
  ])('drops a failed item that has a newer version, which would be %s', async (_, options) => {
    const queue = notes();
    const { open, opened } = gate();
    const seen = [];
    const handler = async (text) => {
      if (seen.push(text) > 1) return;
      await opened;
      throw new Error('no');
    };
    outcomeOf(queue.consume(handler, { concurrency: 2, ...options }));
    await queue.put('a1');
    await until(() => seen.length === 1);
    await queue.put('a2');
    open();
    await until(async () => (await world.stored()) === 0);
    expect(seen).toEqual(['a1', 'a2']);
    expect(await world.deadIds()).toEqual([]);
  });

  it.each([
    ['fails', 'a1 a2 b1 c1'],
    ['succeeds', 'a1 b1 c1 a2'],
  ])('keeps the order of a key when an item with a newer version %s', async (end, order) => {
    const queue = notes();
    const seen = [];
    for (const text of ['a1', 'b1', 'c1']) await queue.put(text, { key: 'book' });
    const handler = async (text) => {
      if (seen.push(text) > 1) return;
      await queue.put('a2', { key: 'book' });
      if (end === 'fails') throw new Error('no');
    };
    outcomeOf(queue.consume(handler, { concurrency: 2, retry: { attempts: 5, requeue: true } }));
    await until(async () => (await world.stored()) === 0);
    expect(seen.join(' ')).toBe(order);
  });

  it('refuses a newer format, leaves it alone, and does not block the upgrade', async () => {
    const running = await world.fill([0]);
    (await resultOf(indexedDB.open(`rx-drain:${world.name}`, 3))).close();
    const refusal = {
      reason: 'incompatible',
      message: expect.stringContaining('newer than version 2'),
    };
    for (const queue of [running, world.queue()]) {
      await expect(queue.put(1)).rejects.toMatchObject(refusal);
      expect((await outcomeOf(queue.consume(() => ['ran']))).error).toMatchObject(refusal);
    }
    const database = await resultOf(indexedDB.open(`rx-drain:${world.name}`));
    expect(await resultOf(database.transaction('items').objectStore('items').getAll())).toEqual([
      0,
    ]);
    database.close();
  });

  it('fails once its database was deleted, even if another queue has made a new one', async () => {
    const queue = await world.fill([0]);
    await resultOf(indexedDB.deleteDatabase(`rx-drain:${world.name}`));
    await expect(queue.put(1)).rejects.toMatchObject({ reason: 'disconnected' });
    const fresh = await world.fill([2]);
    await expect(queue.put(3)).rejects.toMatchObject({ reason: 'disconnected' });
    expect(itemsOf(await fresh.list())).toEqual([2]);
  });

  it('stores version 2 of the format', async () => {
    const queue = new IndexedDbQueue({ name: world.name });
    await queue.put('text', { id: 'a', key: 'k' });
    await queue.close();
    const database = await openDatabase(world.name);
    expect([database.version, ...database.objectStoreNames]).toEqual([
      2,
      'inbox',
      'items',
      'rows',
      'summary',
    ]);
    database.close();
    expect(await recordsOf(world.name, 'items')).toEqual(['text']);
    expect(await recordsOf(world.name, 'rows')).toEqual([
      {
        seq: 1,
        id: 'a',
        state: 'ready',
        claims: 0,
        crashes: 0,
        attempts: 0,
        key: 'k',
        turn: ['k', 0],
      },
    ]);
    const [summary] = await recordsOf(world.name, 'summary');
    expect(summary).toEqual({
      identity: expect.any(String),
      serial: 1,
      waiting: 1,
      claimed: 0,
      dead: 0,
      holders: {},
    });
  });
}
