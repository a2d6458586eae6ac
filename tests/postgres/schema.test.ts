import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { Client, types } from 'pg';
import { PostgresQueue, postgresSchemaSql } from 'rx-drain/postgres';
import { takeItems } from '../durable/backend';
import { outcomeOf, range, until } from '../durable/helpers';
import { expectWhole, readRecorded } from '../durable/recorded';
import { failure, usePostgres } from './backend';
import { usePools } from './world';

const { servers } = usePostgres();
const world = usePools(servers);
const fixture = (name) => readFileSync(join(__dirname, 'fixtures', name), 'utf8');
const itemsOf = (seen) => seen.map(({ item }) => item);
const urlWith = (parts) => Object.assign(new URL(servers.url), parts).href;

it('is created by many pools at once, whatever their isolation', async () => {
  const options = '-c default_transaction_isolation=serializable';
  const queues = range(16).map((n) => world.queue({}, world.newPool(n % 2 ? { options } : {})));
  await Promise.all(queues.map((queue, item) => queue.put(item)));
  expect(await queues[0].stats()).toMatchObject({ ready: 16 });
});

it('is left to a migration tool with migrate: false, and then needs few privileges', async () => {
  const { schema, pool } = world;
  await pool.query(`CREATE ROLE ${schema} LOGIN`);
  const own = world.newPool({ connectionString: urlWith({ username: schema }) });
  const queue = world.queue({ migrate: false }, own);
  await expect(queue.put(1)).rejects.toEqual(failure('incompatible'));
  await expect(queue.ready()).rejects.toThrow('postgresSchemaSql');
  await expect(world.queue({}, own).ready()).rejects.toThrow('permission denied');

  await pool.query(`${postgresSchemaSql(schema)}
    GRANT USAGE ON SCHEMA ${schema} TO ${schema};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${schema} TO ${schema};
    GRANT USAGE ON ALL SEQUENCES IN SCHEMA ${schema} TO ${schema}`);
  await Promise.all([1, 2].map((item) => queue.put(item, { key: 'a' })));
  expect(itemsOf(await takeItems(queue, 2))).toEqual([1, 2]);
});

it('is filled in by a role that owns the schema, but may not create one', async () => {
  const { schema, pool } = world;
  await pool.query(`CREATE ROLE ${schema} LOGIN; CREATE SCHEMA AUTHORIZATION ${schema}`);
  const queue = world.queue({}, world.newPool({ connectionString: urlWith({ username: schema }) }));
  await queue.put(1);
  expect(await queue.stats()).toMatchObject({ ready: 1 });
});

it('refuses a newer version, at the start and while it runs', async () => {
  const queue = world.queue({ pollMs: 10 });
  await queue.ready();
  const outcome = outcomeOf(queue.consume(() => {}));
  await world.pool.query(`CREATE OR REPLACE FUNCTION ${world.schema}.format_version()
    RETURNS integer LANGUAGE sql STABLE AS 'SELECT 2'`);
  expect(await outcome).toEqual({ error: failure('incompatible') });
  await expect(queue.put(1)).rejects.toEqual(failure('incompatible'));
  await expect(queue.deleteDeadLetters()).rejects.toEqual(failure('incompatible'));
  await expect(world.queue().ready()).rejects.toThrow(
    'version 2, and this release reads version 1',
  );
  expect((await world.pool.query(`TABLE ${world.schema}.items`)).rows).toEqual([]);
});

it('is still written as version 1 was, and reads it', async () => {
  expect(postgresSchemaSql()).toBe(fixture('version-1.sql'));
  await world.pool.query(fixture('version-1.sql') + fixture('version-1-items.sql'));
  const queue = world.queue({ schema: undefined, migrate: false });
  expect(await queue.stats()).toEqual({ ready: 3, delayed: 1, claimed: 1, dead: 1 });
  expect(await queue.deadLetters()).toMatchObject([{ id: 'dead', error: 'Error: declined' }]);
  const seen = await takeItems(queue, 4, { concurrency: 4 });
  expect(itemsOf(seen)).toEqual(['claimed', 'retried', 'plain', 'blocked']);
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

it("hides a URL that the server quotes, as when it is given as the database's name", async () => {
  const { hostname: host, port } = new URL(servers.url);
  const database = urlWith({ password: 'hunter2' });
  const pool = world.newPool({
    connectionString: undefined,
    host,
    port,
    user: 'postgres',
    database,
  });
  const error = await world
    .queue({}, pool)
    .ready()
    .catch((error) => error);
  expect(error.message).toMatch('database "postgres://..." does not exist');
  expect(inspect(error)).not.toMatch('hunter2');
});

it('takes names and ids as data, and keeps queues and schemas apart', async () => {
  const odd = `a"b'c$$\\; --{,} é`;
  const queues = [{ schema: odd, name: odd }, { schema: odd }, { name: odd }].map((options) =>
    world.queue({ ...options, pollMs: 600_000 }),
  );
  for (const [item, queue] of queues.entries()) {
    const seen = takeItems(queue, 2);
    for (const id of [odd, 'NULL']) await queue.put(item, { id, key: odd });
    expect((await seen).map(({ id, item }) => [id, item])).toEqual([
      [odd, item],
      ['NULL', item],
    ]);
  }
});

it('fails only the put that the database cannot encode', async () => {
  await world.pool.query(`CREATE DATABASE ${world.schema} ENCODING LATIN1 TEMPLATE template0`);
  const pool = world.newPool({ connectionString: urlWith({ pathname: world.schema }) });
  const queue = world.queue({}, pool);
  const outcomes = await Promise.allSettled(['é', '🙂', 'b'].map((item) => queue.put(item)));
  expect(outcomes.map(({ reason }) => reason)).toEqual([undefined, failure('other'), undefined]);
  const handler = () => (queue.close(), Promise.reject(new Error('🙂')));
  expect(await outcomeOf(queue.consume(handler, { retry: { attempts: 1 } }))).toEqual({
    results: [],
  });
  expect(await queue.deadLetters()).toMatchObject([{ body: '"é"', error: 'Error: 🙂' }]);
});

it("works whatever the pool's parsers make of numbers", async () => {
  const getTypeParser = (oid) => (oid === types.builtins.INT8 ? BigInt : String);
  const queue = world.queue({ capacity: 1 }, world.newPool({ types: { getTypeParser } }));
  await queue.put(1);
  await expect(queue.put(2)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
  expect(await takeItems(queue, 1)).toMatchObject([{ item: 1, redelivered: false }]);
  expect(await queue.stats()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
});

it('holds its capacity exactly, across pools and with repeated ids', async () => {
  const queues = range(4).map(() => world.queue({ capacity: 10 }, world.newPool()));
  const put = (n) => queues[n % 4].put(n, { id: `${n >> 3}` });
  const outcomes = await Promise.allSettled(range(200).map(put));
  expect(outcomes.filter(({ reason }) => !reason)).toHaveLength(80);
  expect(await queues[0].stats()).toMatchObject({ ready: 10 });
});

it('passes on the turn of an item that is deleted by hand', async () => {
  const queue = world.queue({ pollMs: 20 });
  await queue.put('stuck', { id: 'stuck', key: 'a', delayMs: 3_600_000 });
  await Promise.all([queue.put('next', { key: 'a' }), queue.put('plain')]);
  await takeItems(world.queue(), 1);
  await world.pool.query(`DELETE FROM ${world.schema}.items WHERE id = 'stuck'`);
  expect(await takeItems(queue, 1)).toMatchObject([{ item: 'next' }]);
});

it('passes a turn over an item whose deletion commits just as the turn reaches it', async () => {
  const queue = world.queue();
  for (const id of ['first', 'cancelled', 'last']) await queue.put(id, { id, key: 'a' });
  const { client, end } = await world.begin();
  await client.query(`DELETE FROM ${world.schema}.items WHERE id = 'cancelled'`);
  const seen = [];
  const outcome = outcomeOf(queue.consume((item) => void seen.push(item)));
  const waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid'";
  await until(async () => (await world.pool.query(waiting)).rowCount === 1);
  await end('COMMIT');
  await until(() => seen.length === 2);
  await Promise.all([queue.close(), outcome]);
  expect(seen).toEqual(['first', 'last']);
});

it('names a bad argument, before it connects', () => {
  for (const pool of [servers.url, new Client(), undefined]) {
    expect(() => new PostgresQueue(pool, { name: 'a' })).toThrow('pool must be a Pool of pg');
  }
  const bad = {
    schema: 'x'.repeat(64),
    migrate: 1,
    notify: 1,
    leaseMs: 1,
    pollMs: 0,
    timeoutMs: 0,
  };
  for (const [option, value] of Object.entries(bad)) {
    expect(() => world.queue({ [option]: value })).toThrow(`${option} must be`);
  }
  expect(world.pool.totalCount).toBe(0);
});
