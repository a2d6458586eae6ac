import { NEVER } from 'rxjs';
import { takeItems } from '../durable/backend';
import { crashRun } from '../durable/crash';
import { gate, outcomeOf, range, until } from '../durable/helpers';
import { failure, query, usePostgres } from './backend';
import { usePools } from './world';

const { backend, servers } = usePostgres();
const world = usePools(servers);
const LISTENING = "FROM pg_stat_activity WHERE query = 'LISTEN rx_drain' AND state = 'idle'";
const listeners = async () => (await query(servers.url, `SELECT pid ${LISTENING}`)).rows;
const untilListening = (count) => until(async () => (await listeners()).length === count);

async function breakablePool() {
  const line = await backend.line(backend.target(''));
  const pool = world.newPool({ connectionString: line.url });
  world.defer(() => line.close());
  return { line, pool };
}

it('listens on one connection for all consumers of a pool, and again after losing it', async () => {
  const pool = world.newPool({ max: 1 });
  const queues = ['a', 'b'].map((name) => world.queue({ name, pollMs: 600_000 }, pool));
  const seen = queues.map((queue) => takeItems(queue, 1));
  await untilListening(1);
  await world.queue({ name: 'a' }).put('announced');
  await seen[0];
  await query(servers.url, `SELECT pg_terminate_backend(pid) ${LISTENING}`);
  await world.queue({ name: 'b' }).put('sent in the gap');
  expect(await seen[1]).toMatchObject([{ item: 'sent in the gap' }]);
  await untilListening(0);
});

it('polls with notify: false', async () => {
  const seen = takeItems(world.queue({ notify: false, pollMs: 20 }), 1);
  await world.queue({ notify: false }).put(1);
  expect(await listeners()).toEqual([]);
  expect(await seen).toHaveLength(1);
});

it("follows the server's clock, not the worker's", async () => {
  const { now } = Date;
  const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + 3_600_000);
  world.defer(() => clock.mockRestore());
  const queue = world.queue();
  await queue.put(1, { delayMs: 50 });
  const left = `SELECT due_at <= now() + interval '30 s' AS ok FROM ${world.schema}.items`;
  const handler = () => (queue.close(), world.pool.query(left).then(({ rows }) => rows));
  expect(await outcomeOf(queue.consume(handler))).toEqual({ results: [[{ ok: true }]] });
});

it('renews its leases while work runs', async () => {
  const queue = world.queue({ leaseMs: 600 });
  await queue.put(1);
  const { open, opened } = gate();
  const outcome = outcomeOf(queue.consume(() => opened));
  const renewed = `SELECT FROM ${world.schema}.items WHERE due_at > put_at + interval '1.5 s'`;
  await until(async () => (await world.pool.query(`${renewed} AND claims = 1`)).rowCount === 1);
  open();
  await queue.close();
  expect(await outcome).toEqual({ results: [undefined] });
});

it('gives up the items whose leases another worker has taken, and goes on', async () => {
  const queue = world.queue({ leaseMs: 3_000 });
  await Promise.all(['running', 'waiting'].map((item) => queue.put(item)));
  const signals = new Map();
  const handler = (item, { signal }) => (signals.set(item, signal), item === 'own' ? [] : NEVER);
  const subscription = queue.consume(handler).subscribe();
  world.defer(() => subscription.unsubscribe());
  await until(() => signals.size === 1);
  await world.pool.query(
    `UPDATE ${world.schema}.items SET lease = -lease, due_at = now() + interval '1 h'`,
  );
  await until(() => signals.get('running').aborted);
  await queue.put('own');
  await until(() => signals.has('own'));
  expect([...signals.keys()]).toEqual(['running', 'own']);
});

it.each(['its connections are reset', 'the server crashes and restarts'])(
  'goes on, and repeats nothing, when %s',
  async (fault) => {
    const { line, pool } = await breakablePool();
    const queue = world.queue({ leaseMs: 120_000 }, pool);
    await Promise.all(range(6).map((item) => queue.put(item, { key: 'a' })));
    const { open, opened } = gate();
    const seen = [];
    const handler = (item) => (seen.push(item), opened);
    const outcome = outcomeOf(queue.consume(handler, { capacity: 0 }));
    await until(() => seen.length === 1);
    const over = fault.includes('reset') ? line.drop() : servers.postgres.restart();
    if (over) await until(() => pool.totalCount === 0);
    open();
    await over;
    await until(() => seen.length === 6);
    await queue.close();
    expect(await outcome).toHaveProperty('results');
    expect(seen).toEqual(range(6));
  },
);

it('says so when the pool has no connection to give, and takes none later', async () => {
  const pool = world.newPool({ max: 1 });
  await world.queue({}, pool).ready();
  const { end } = await world.begin('', pool);
  const queue = world.queue({ timeoutMs: 50 }, pool);
  await expect(queue.put(1)).rejects.toThrow('The pool gave no connection in 50 ms');
  await end('COMMIT');
  expect(await world.queue({}, pool).stats()).toMatchObject({ ready: 0 });
});

it('fails at once on a pool that has ended', async () => {
  const ended = world.newPool();
  await ended.end();
  const queue = world.queue({ timeoutMs: 600_000 }, ended);
  await expect(queue.put(1)).rejects.toEqual(failure('disconnected'));
  expect(await outcomeOf(queue.consume(() => {}))).toEqual({ error: failure('disconnected') });
});

it('names a server that stays read-only', async () => {
  await world.queue().ready();
  const readOnly = world.newPool({ options: '-c default_transaction_read_only=on' });
  const queue = world.queue({ timeoutMs: 1_000 }, readOnly);
  await expect(queue.put(1)).rejects.toEqual(failure('read-only'));
});

it('loses and reorders nothing in 20 kills and a crash of the server', async () => {
  const run = { target: backend.target(''), restartBroker: servers.postgres.restart };
  const figures = await crashRun({ ...run, name: 'orders', kills: 20, seed: 20_252 });
  expect(figures).toMatchObject({ lost: 0, outOfOrder: 0, deadLetters: 0 });
  expect(figures.keyMarks).toBeGreaterThan(0);
}, 300_000);
