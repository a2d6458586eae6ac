import Database from 'libsql';
import { ItemTooLargeError } from 'rx-drain';
import { SqliteQueue } from 'rx-drain/sqlite';
import { takeItems } from './backend';

const newQueue = () => new SqliteQueue(new Database(':memory:'), { name: 'orders' });
const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 0);
const circle = { lines: [] };
circle.lines.push({ order: circle });

it.each([
  [{ tags: new Set(['a']) }, 'item.tags', 'a value of type Set'],
  [{ lines: [1, { prices: new Map() }] }, 'item.lines[1].prices', 'a value of type Map'],
  [{ 'the cause': new Error('no') }, 'item["the cause"]', 'a value of type Error'],
  [{ total: NaN }, 'item.total', 'NaN'],
  [[-Infinity], 'item[0]', '-Infinity'],
  [[1, undefined], 'item[1]', 'a value of type undefined'],
  [{ at: new Date('soon') }, 'item.at', 'an invalid Date'],
  [{ bytes: new Uint8Array(1) }, 'item.bytes', 'a value of type Uint8Array'],
  [{ user: Promise.resolve() }, 'item.user', 'a value of type Promise'],
  [{ done() {} }, 'item.done', 'a value of type function'],
  [{ total: { toJSON: () => ({ cents: NaN }) } }, 'item.total.cents', 'NaN'],
  [circle, 'item.lines[0].order', 'an object that contains itself'],
])('refuses what JSON would lose, by its path: %#', async (item, path, got) => {
  const queue = newQueue();
  const error = new TypeError(`${path} must be a value that JSON can hold; got ${got}.`);
  await expect(queue.put(item)).rejects.toThrow(error);
  expect((await queue.stats()).ready).toBe(0);
});

it('takes dates, instances, toJSON, unset properties and an object that stands twice', async () => {
  class Money {
    cents = 5;
    double() {}
  }
  const price = new Money();
  const queue = newQueue();
  await queue.put({ at: new Date(0), url: new URL('a:b'), note: undefined, all: [price, price] });
  const [{ item }] = await takeItems(queue, 1);
  const all = [{ cents: 5 }, { cents: 5 }];
  expect(item).toEqual({ at: '1970-01-01T00:00:00.000Z', url: 'a:b', all });
});

it.each([
  ['64 MiB of JSON', () => 'x'.repeat(140e6)],
  ['64 MiB of JSON', () => '€'.repeat(23e6)],
  ['1000 nested levels', () => nested(100_000)],
])('refuses an item beyond %s', async (limit, make) => {
  const error = await newQueue()
    .put(make())
    .catch((error) => error);
  expect(error).toBeInstanceOf(ItemTooLargeError);
  expect(error).toMatchObject({ code: 'ITEM_TOO_LARGE', message: expect.stringContaining(limit) });
});

it('takes an item at the limit of depth, and opens a deeper one that is stored', async () => {
  const database = new Database(':memory:');
  const queue = new SqliteQueue(database, { name: 'orders' });
  await queue.put(nested(1_000));
  database
    .prepare("INSERT INTO rx_drain_items (queue, id, put_at, body) VALUES ('orders', 'old', 0, ?)")
    .run(JSON.stringify(nested(2_000)));
  const seen = await takeItems(queue, 2);
  expect(seen.map(({ item }) => JSON.stringify(item).length)).toEqual([2_001, 4_001]);
});
