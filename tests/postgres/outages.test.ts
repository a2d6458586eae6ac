import { rmSync } from 'node:fs';
import { NEVER } from 'rxjs';
import { takeItems } from '../durable/backend';
import { gate, newFolder, outcomeOf, range, until } from '../durable/helpers';
import { failure, query, usePostgres } from './backend';
import { openRelay } from './relay';
import { usePools } from './world';

const { servers } = usePostgres();
const world = usePools(servers);
const EMPTY = { ready: 0, delayed: 0, claimed: 0, dead: 0 };
const rows = async (sql) => (await query(servers.url, sql)).rows;
const fillPool = (pool, count) => Promise.all(range(count).map(() => pool.query('SELECT')));

async function relayedPool(options = {}) {
  const relay = await openRelay(servers.url);
  const pool = world.newPool({ connectionString: relay.url, ...options });
  world.defer(relay.close);
  return { relay, pool };
}

it('takes a service with no options through a restart, in order and with no loss', async () => {
  const queue = world.queue();
  const seen = new Set();
  const outcome = outcomeOf(queue.consume((item) => void seen.add(item)));
  await queue.put(0);
  await until(async () => seen.size === 1 && (await queue.stats()).claimed === 0);
  let isBack = false;
  const restarted = servers.postgres.restart().then(() => (isBack = true));
  await until(() => world.pool.totalCount === 0 || isBack);
  await Promise.all([restarted, ...range(50).map((item) => queue.put(item + 1))]);
  await until(() => seen.size === 51);
  await queue.close();
  expect(await outcome).toHaveProperty('results');
  expect([...seen]).toEqual(range(51));
  expect(await queue.stats()).toEqual(EMPTY);
});

it.each(['refusing', 'silent'])('goes on after a %s server has outlasted a lease', async (mode) => {
  const { relay, pool } = await relayedPool({ max: 1 });
  const queue = world.queue({ leaseMs: 500 }, pool);
  await queue.put(1);
  const signals = [];
  const handler = (_, { signal }) => (signals.push(signal) === 1 ? NEVER : void queue.close());
  const outcome = outcomeOf(queue.consume(handler));
  await until(() => signals.length === 1);
  relay.mode = mode;
  relay[mode === 'silent' ? 'silence' : 'reset']();
  await until(() => signals[0].aborted && (mode === 'refusing' || pool.totalCount === 1));
  relay.mode = 'open';
  expect(await outcome).toHaveProperty('results');
  expect(signals).toHaveLength(2);
  expect(await queue.stats()).toEqual(EMPTY);
});

it('renews on a new connection when all of the open ones go silent', async () => {
  const { relay, pool } = await relayedPool({ idleTimeoutMillis: 0 });
  const queue = world.queue({ leaseMs: 7_500 }, pool);
  await queue.put(1);
  await fillPool(pool, 10);
  const { open, opened } = gate();
  const signals = [];
  const outcome = outcomeOf(queue.consume((_, { signal }) => (signals.push(signal), opened)));
  await until(() => signals.length === 1 && pool.idleCount === 10);
  relay.silence();
  const lease = `SELECT due_at, now() FROM ${world.schema}.items`;
  const [first] = await rows(lease);
  let last;
  await until(async () => ([last] = await rows(lease))[0].due_at > first.due_at);
  expect(last.now.getTime()).toBeLessThan(first.due_at.getTime());
  open();
  await queue.close();
  expect(await outcome).toEqual({ results: [undefined] });
  expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
});

it('rides out statements that the server cancels', async () => {
  const queue = world.queue({}, world.newPool({ statement_timeout: 200 }));
  await world.queue().put(1);
  await queue.ready();
  const { client, end } = await world.begin();
  await client.query(`LOCK ${world.schema}.items`);
  const [seen, put] = [takeItems(queue, 2), queue.put(2)];
  const waiters = new Set();
  await until(async () => {
    for (const { pid } of await rows('SELECT pid FROM pg_locks WHERE NOT granted'))
      waiters.add(pid);
    return waiters.size >= 4;
  });
  await end('COMMIT');
  await put;
  expect(await seen).toMatchObject([{ item: 1 }, { item: 2 }]);
});

it('drops the read-only connections that a failover leaves in the pool', async () => {
  await world.queue().put(1);
  const pool = world.newPool({ idleTimeoutMillis: 0 });
  const demote = (client) => client.query('SET default_transaction_read_only = on');
  const clients = await Promise.all(range(10).map(() => pool.connect()));
  await Promise.all(clients.map((client) => demote(client).then(() => client.release())));
  const queue = world.queue({}, pool);
  const [seen] = await Promise.all([takeItems(queue, 2), queue.put(2)]);
  expect(seen).toMatchObject([{ item: 1 }, { item: 2 }]);
  const ask = () => pool.query('SHOW transaction_read_only').then(({ rows }) => rows[0]);
  expect(await Promise.all(range(10).map(ask))).toEqual(
    range(10).map(() => ({ transaction_read_only: 'off' })),
  );
});

it('waits for a full disk', async () => {
  const queue = world.queue();
  await queue.put(1);
  const s = world.schema;
  await world.pool.query(`CREATE SEQUENCE ${s}.tries;
    CREATE FUNCTION ${s}.fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF nextval('${s}.tries') < 6 THEN RAISE disk_full; END IF; RETURN NEW;
    END $$;
    CREATE TRIGGER fill BEFORE INSERT OR UPDATE ON ${s}.items FOR EACH ROW EXECUTE FUNCTION ${s}.fill()`);
  const [seen] = await Promise.all([takeItems(queue, 2), queue.put(2)]);
  expect(seen).toMatchObject([{ item: 1 }, { item: 2 }]);
});

it('stores a put once if its answer is lost, and says so if it never gets one', async () => {
  await world.queue().ready();
  const { relay, pool } = await relayedPool();
  const [patient, hasty] = [world.queue({}, pool), world.queue({ timeoutMs: 1_500 }, pool)];
  await Promise.all([patient.ready(), hasty.ready()]);
  relay.losesAnswerTo = /\.put\(/;
  const put = patient.put(1);
  await expect(hasty.put(2)).rejects.toEqual(failure('unconfirmed'));
  relay.losesAnswerTo = undefined;
  await put;
  expect(await patient.stats()).toMatchObject({ ready: 2 });
});

it("says 'disconnected' of a put that was never sent", async () => {
  const { relay, pool } = await relayedPool();
  relay.mode = 'refusing';
  await expect(world.queue({ timeoutMs: 300 }, pool).put(1)).rejects.toEqual(
    failure('disconnected'),
  );
});

it('stops an idle consumer, and frees the pool, while no connection is answered', async () => {
  const { relay, pool } = await relayedPool();
  relay.mode = 'silent';
  const queue = world.queue({ timeoutMs: 600_000 }, pool);
  const outcome = outcomeOf(queue.consume(() => {}));
  await queue.close();
  await pool.end();
  expect(await outcome).toEqual({ results: [] });
});

it('does not blame the server for a stall of its own event loop', async () => {
  await world.queue().ready();
  const queue = world.queue({ timeoutMs: 1_000 }, world.newPool());
  const answers = Promise.all([queue.put(1), queue.stats()]);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1_200);
  await answers;
  expect(await queue.stats()).toMatchObject({ ready: 1 });
});

it('fails at once with settings that no wait would mend', async () => {
  const stranger = Object.assign(new URL(servers.url), { username: 'stranger' }).href;
  const malformed = { connectionString: 'postgres://127.0.0.1:99999' };
  for (const options of [{ connectionString: stranger }, { ssl: true }, malformed]) {
    const queue = world.queue({ timeoutMs: 600_000 }, world.newPool(options));
    await expect(queue.put(1)).rejects.toEqual(failure('other'));
    expect(await outcomeOf(queue.consume(() => {}))).toEqual({ error: failure('other') });
  }
});

it('takes no word in the address of a server that is away for a fault of the settings', async () => {
  const folder = newFolder();
  world.defer(() => rmSync(folder, { recursive: true }));
  const pool = world.newPool({ connectionString: undefined, host: `${folder}/certificates` });
  await expect(world.queue({ timeoutMs: 300 }, pool).put(1)).rejects.toEqual(
    failure('disconnected'),
  );
});

it('does not confirm a put that the synchronous replica lacks', async () => {
  const queue = world.queue({ timeoutMs: 3_000 });
  await queue.ready();
  async function awaitReplicas(names) {
    await rows(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
    await servers.postgres.restart();
  }
  world.defer(() => awaitReplicas(''));
  await awaitReplicas('absent');
  await expect(queue.put(1)).rejects.toEqual(failure('unconfirmed'));
});
