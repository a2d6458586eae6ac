import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { Client, types } from 'pg';
import { PostgresQueue, postgresSchemaSql } from 'rx-drain/postgres';
import { takeItems } from '../durable/backend';
import { outcomeOf, range, until } from '../durable/helpers';
import { failure, usePostgres } from './backend';
import { usePools } from './world';

const { servers } = usePostgres();
const world = usePools(servers);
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
    REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA ${schema} FROM PUBLIC`);
  const manual = readFileSync(join(__dirname, '../../docs/stores.md'), 'utf8');
  const grants = manual.replaceAll(/rx_drain|\bapp\b/g, schema).match(/^GRANT .*/gm);
  expect(grants).toHaveLength(4);
  for (const grant of grants) {
    // Of several privileges, the last.
    await expect(queue.ready()).rejects.toThrow(grant.replace(/(\w+, )+/, ''));
    await pool.query(grant);
  }
  await queue.ready();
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
    RETURNS integer LANGUAGE sql STABLE AS 'SELECT 3'`);
  expect(await outcome).toEqual({ error: failure('incompatible') });
  await expect(queue.put(1)).rejects.toEqual(failure('incompatible'));
  await expect(queue.deleteDeadLetters()).rejects.toEqual(failure('incompatible'));
  await expect(world.queue().ready()).rejects.toThrow(
    'version 3, and this release reads version 2',
  );
  const upgrade = postgresSchemaSql(world.schema, { from: 1 });
  await expect(world.pool.query(upgrade)).rejects.toMatchObject({ code: 'RXD01' });
  expect((await world.pool.query(`TABLE ${world.schema}.items`)).rows).toEqual([]);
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

it('works on a pool with binary results', async () => {
  const queue = world.queue({ capacity: 300 }, world.newPool({ binary: true }));
  await Promise.all(range(300).map((item) => queue.put(`é${item}`, { id: `${item}` })));
  await expect(queue.put(0)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
  expect(await queue.stats()).toEqual({ ready: 300, delayed: 0, claimed: 0, dead: 0 });
  expect(itemsOf(await takeItems(queue, 300))).toEqual(range(300).map((item) => `é${item}`));
  expect(await queue.stats()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
});

it('shares no lock with a queue of the same name in another schema', async () => {
  const other = world.queue({ schema: `${world.schema}_2`, capacity: 5, timeoutMs: 5_000 });
  await Promise.all([world.queue().ready(), other.ready()]);
  const { client, end } = await world.begin();
  await client.query(`SELECT ${world.schema}.put(2, 'orders', false, 5, 'exact', '[["a", "k"]]', '1'),
    ${world.schema}.pass_turns('orders')`);
  const held = "SELECT FROM pg_locks WHERE locktype = 'advisory'";
  expect((await world.pool.query(held)).rowCount).toBe(2);
  await other.put(1, { key: 'k' });
  expect(await takeItems(other, 1)).toHaveLength(1);
  await end('ROLLBACK');
});

it('answers each of the puts that share a statement and an id', async () => {
  const queue = world.queue({ capacity: 2 });
  const puts = ['a1', 'a2', 'a1', 'b1', 'c1', 'b2'].map((item) => queue.put(item, { id: item[0] }));
  const codes = (await Promise.allSettled(puts)).map(({ reason }) => reason?.code ?? 'ok');
  expect(codes).toEqual(['ok', 'DUPLICATE_ID', 'ok', 'ok', 'QUEUE_FULL', 'DUPLICATE_ID']);
  expect(itemsOf(await takeItems(queue, 2))).toEqual(['a1', 'b1']);
});

it('stores a put whose id is freed just after it was found taken', async () => {
  const queue = world.queue();
  await queue.put('old', { id: 'a' });
  // As an acknowledgement would, between the insert and the look at what was in its way.
  const s = world.schema;
  await world.pool.query(`CREATE FUNCTION ${s}.free() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN DELETE FROM ${s}.items WHERE body = '"old"'; RETURN NULL; END $$;
    CREATE TRIGGER free AFTER INSERT ON ${s}.items EXECUTE FUNCTION ${s}.free()`);
  await queue.put('new', { id: 'a' });
  expect(itemsOf(await takeItems(queue, 1))).toEqual(['new']);
});

it('holds its capacity exactly, across pools and with repeated ids', async () => {
  const queues = range(4).map(() => world.queue({ capacity: 10 }, world.newPool()));
  const put = (n) => queues[n % 4].put(n >> 3, { id: `${n >> 3}` });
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
  expect(() => world.queue({ schema: '$user' })).toThrow("schema must be a schema's own name");
  expect(world.pool.totalCount).toBe(0);
});
