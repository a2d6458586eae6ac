import { NEVER } from 'rxjs';
import { takeItems } from '../durable/backend';
import { range, until } from '../durable/helpers';
import { usePostgres } from './backend';
import { usePools } from './world';

const world = usePools(usePostgres().servers);
const rows = async (sql) => (await world.pool.query(sql)).rows;

it('holds an item of 64 MiB, even one that is all escapes', async () => {
  const item = '"'.repeat(2 ** 25 - 1);
  const queue = world.queue();
  await queue.put(item);
  expect((await takeItems(queue, 1))[0].item === item).toBe(true);
});

it('claims 4 MiB at a time, and neither locks nor reads the rows that it leaves', async () => {
  const queue = world.queue();
  for (const id of 'abcde') await queue.put('x'.repeat(3 * 2 ** 20), { id });
  const { client, end } = await world.begin();
  const toast = `SELECT pg_stat_get_xact_numscans(indexrelid)::int AS reads FROM pg_index
    JOIN pg_class ON indrelid = reltoastrelid WHERE oid = '${world.schema}.items'::regclass`;
  const [before] = (await client.query(toast)).rows;
  const round = await client.query(`SELECT id, CASE WHEN id IS NULL THEN body END AS rest
    FROM ${world.schema}.exchange(2, 'orders', false, 1000, 5, ${2 ** 22}, '{}', '{}', '{}', '{}', '[]')`);
  expect(round.rows.map(({ id }) => id)).toEqual(['a', 'b', null]);
  expect(JSON.parse(round.rows[2].rest)).toMatchObject({ nextInMs: 0 });
  expect((await client.query(toast)).rows[0].reads - before.reads).toBeLessThanOrEqual(2);
  expect(await rows(`SELECT id FROM ${world.schema}.items FOR UPDATE SKIP LOCKED`)).toHaveLength(3);
  await end('ROLLBACK');

  await takeItems(world.queue({ pollMs: 600_000 }), 5, { concurrency: 5 });
  expect(await queue.stats()).toMatchObject({ ready: 0, claimed: 0 });
});

it('releases 60,000 items in a few statements', async () => {
  const queue = world.queue({ maxWaiting: 60_000, leaseMs: 600_000 });
  await Promise.all(range(60_000).map((item) => queue.put(item)));
  const subscription = queue.consume(() => NEVER, { capacity: 59_999 }).subscribe();
  const ready = `SELECT FROM ${world.schema}.items WHERE state = 'ready' AND NOT blocked
    AND due_at IS NULL LIMIT 1`;
  await until(async () => (await rows(ready)).length === 0);
  subscription.unsubscribe();
  await until(async () => (await queue.stats()).ready === 60_000);
  const [{ count }] = await rows(
    `SELECT count(DISTINCT xmin::text)::int FROM ${world.schema}.items`,
  );
  // The claims that were on their way follow the others.
  expect(count).toBeLessThan(5);
});
