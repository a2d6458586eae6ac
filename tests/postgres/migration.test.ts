import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { postgresSchemaSql } from 'rx-drain/postgres';
import { takeItems } from '../durable/backend';
import { range } from '../durable/helpers';
import { expectWhole, readRecorded } from '../durable/recorded';
import { failure, usePostgres } from './backend';
import { usePools } from './world';

const { servers } = usePostgres();
const world = usePools(servers);
const fixture = (name) => readFileSync(join(__dirname, 'fixtures', name), 'utf8');
const urlWith = (parts) => Object.assign(new URL(servers.url), parts).href;
/** Both versions have the same tables. */
const load = (version) =>
  world.pool.query(
    (fixture(`version-${version}.sql`) + fixture('version-1-items.sql')).replaceAll(
      /rx_drain(?=[".])/g,
      world.schema,
    ),
  );
const versionNow = async () =>
  (await world.pool.query(`SELECT ${world.schema}.format_version()`)).rows[0].format_version;

async function expectItems(queue) {
  expect(await queue.stats()).toEqual({ ready: 3, delayed: 1, claimed: 1, dead: 1 });
  expect(await queue.deadLetters()).toMatchObject([
    { id: 'dead', key: 'a', attempts: 0, error: 'Error: declined' },
  ]);
  const seen = await takeItems(queue, 4, { concurrency: 4 });
  expect(seen.map(({ item }) => item)).toEqual(['claimed', 'retried', 'plain', 'blocked']);
}

it('is still written as version 2 was, and reads it', async () => {
  expect(postgresSchemaSql()).toBe(fixture('version-2.sql'));
  await load(2);
  await expectItems(world.queue({ migrate: false }));
});

it('is upgraded from version 1 by many pools at once, beside an open transaction', async () => {
  await load(1);
  const { client, end } = await world.begin();
  await client.query(`SELECT ${world.schema}.put(1, 'other', true, NULL, false, '[["a", "1"]]')`);
  const options = '-c default_transaction_isolation=serializable';
  const queues = range(16).map((n) => world.queue({}, world.newPool(n % 2 ? { options } : {})));
  await Promise.all(queues.map((queue) => queue.ready()));
  await end('COMMIT');
  expect(await versionNow()).toBe(2);
  await expectItems(queues[0]);
});

it('is upgraded for a put in a transaction that began before', async () => {
  await load(1);
  const { client, end } = await world.begin('ISOLATION LEVEL REPEATABLE READ');
  await client.query(`SELECT ${world.schema}.stats(1, 'orders')`);
  const queue = world.queue({ name: 'other' });
  await queue.put(1, { transaction: client });
  await end('COMMIT');
  expect(await versionNow()).toBe(2);
  expect(await takeItems(queue, 1)).toMatchObject([{ item: 1 }]);
});

it('names the SQL for the upgrade if it may not run it, and that SQL is enough', async () => {
  const { schema, pool } = world;
  await load(1);
  await pool.query(`CREATE ROLE ${schema} LOGIN; GRANT USAGE ON SCHEMA ${schema} TO ${schema}`);
  const guest = world.newPool({ connectionString: urlWith({ username: schema }) });
  const queue = world.queue({ migrate: false });
  for (const each of [queue, world.queue({}, guest)]) {
    await expect(each.put(1)).rejects.toEqual(failure('incompatible'));
    await expect(each.ready()).rejects.toThrow('postgresSchemaSql(schema, { from: 1 })');
  }
  expect(await versionNow()).toBe(1);
  await pool.query(postgresSchemaSql(schema, { from: 1 }));
  await expectItems(queue);
  expect(() => postgresSchemaSql(schema, { from: 2 })).toThrow('from must be 1');
});

it('goes on answering the statements of version 1, for the workers that a deploy leaves', async () => {
  const { schema, pool } = world;
  await pool.query(fixture('version-1.sql').replaceAll('"rx_drain"', schema));
  const queue = world.queue();
  await queue.put('new', { id: 'new', key: 'a' });
  await pool.query(`SELECT ${schema}.put(1, 'orders', true, 9, true, '[["old", "1", "a"]]')`);
  expect(await versionNow()).toBe(2);
  const round = `SELECT * FROM ${schema}.exchange(1, 'orders', true, 30000, $1, $2, $3, '[]')`;
  const { rows } = await pool.query(round, [5, [], []]);
  expect(rows).toMatchObject([{ id: 'new', body: '"new"' }, { id: null }]);
  await pool.query(round, [0, ['new'], [rows[0].lease]]);
  expect(await takeItems(queue, 1)).toMatchObject([{ id: 'old', item: 1 }]);
});

it('opens 337b0ac/postgres-1.sql whole', async () => {
  await world.pool.query(`CREATE DATABASE ${world.schema}`);
  const connectionString = urlWith({ pathname: world.schema });
  // The dump changes its session's settings, so it has a pool of its own.
  await world.newPool({ connectionString }).query(`${readRecorded('337b0ac/postgres-1.sql')}
    -- The lease and the retry are over, even if this clock is behind that of the recording.
    UPDATE rx_drain.items SET due_at = least(due_at, now()) WHERE id IN ('claimed', 'retried')`);
  const queue = world.queue({ schema: undefined }, world.newPool({ connectionString }));
  await expectWhole(queue, { delay: true, key: true });
});
