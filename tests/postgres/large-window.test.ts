// A large window is claimed in halves, and the next round is sent before the last one's items start.
import { Shutdown } from 'rx-drain';
import { NEVER } from 'rxjs';
import { takeItems } from '../durable/backend';
import { outcomeOf, range, sorted, until } from '../durable/helpers';
import { failure, usePostgres } from './backend';
import { usePools } from './world';

const { servers } = usePostgres();
const world = usePools(servers);
const COUNT = 3_000;
const WINDOW = 500;
const options = { concurrency: 20, capacity: WINDOW - 20 };

const fill = (keyOf = () => undefined, queue = world.queue()) =>
  Promise.all(range(COUNT).map((item) => queue.put(item, { key: keyOf(item) })));
const stats = () => world.queue().stats();

it('starts each item once, in the order of the puts', async () => {
  await fill();
  const seen = await takeItems(world.queue(), COUNT, options);
  expect(seen.map(({ item }) => item)).toEqual(range(COUNT));
  expect(await stats()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
});

it('fills the window, and no more', async () => {
  await fill();
  const shutdown = new Shutdown();
  const stream = world.queue({ shutdown, pollMs: 600_000 }).consume(() => NEVER, options);
  const subscription = stream.subscribe();
  await until(() => shutdown.snapshot().totals.accepted >= WINDOW);
  subscription.unsubscribe();
  await until(async () => (await stats()).claimed === 0);
  const { rows } = await world.pool.query(`SELECT sum(claims)::int FROM ${world.schema}.items`);
  expect(rows).toEqual([{ sum: WINDOW }]);
});

it.each([0, 249, 250, 1_234])('leaves nothing claimed after a stop at item %i', async (last) => {
  await fill();
  const shutdown = new Shutdown({ graceMs: 600_000 });
  const seen = [];
  const handler = (item) => (seen.push(item), void (item === last && shutdown.request()));
  world.queue({ shutdown }).consume(handler, options).subscribe();
  expect(await shutdown.done).toMatchObject({ ok: true });
  expect(seen).toEqual(range(seen.length));
  expect(await stats()).toEqual({ ready: COUNT - seen.length, delayed: 0, claimed: 0, dead: 0 });
});

it("keeps each key's order between two consumers", async () => {
  const KEYS = 600;
  await fill((item) => `key-${item % KEYS}`);
  const byKey = range(KEYS).map(() => []);
  const handler = async (item) => void byKey[item % KEYS].push(item);
  range(2).forEach(() => world.queue().consume(handler, options).subscribe());
  await until(() => byKey.flat().length >= COUNT);
  expect(byKey).toEqual(byKey.map(sorted));
  expect(sorted(byKey.flat())).toEqual(range(COUNT));
});

it('fails, and loses nothing, when its pool ends in the middle', async () => {
  await fill();
  const pool = world.newPool();
  const seen = new Set();
  const handler = (item) => (seen.add(item), void (item === 600 && pool.end()));
  const stream = world.queue({ leaseMs: 2_000 }, pool).consume(handler, options);
  expect(await outcomeOf(stream)).toEqual({ error: failure('disconnected') });
  const { rows } = await world.pool.query(`SELECT body::int FROM ${world.schema}.items`);
  for (const { body } of rows) seen.add(body);
  expect(seen.size).toBe(COUNT);
});
