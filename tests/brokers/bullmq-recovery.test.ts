import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { Redis } from 'ioredis';
import { Shutdown } from 'rx-drain';
import { BullQueue } from 'rx-drain/bullmq';
import { NEVER } from 'rxjs';
import { takeItems, useBackend } from '../durable/backend';
import { bundle, gate, outcomeOf, range, sorted, until } from '../durable/helpers';
import { failure, useRedis } from './backends';
import { freePorts, startRedis } from './servers';

const world = useBackend(useRedis().backend);
const key = (name) => `bull:${world.name}:${name}`;

function newShutdown(options = {}) {
  const logger = { info() {}, warn: jest.fn(), error() {} };
  const shutdown = new Shutdown({ logger, ...options });
  const stop = () => (shutdown.request(), shutdown.done);
  world.defer(stop);
  return {
    shutdown,
    stop,
    logged: () => logger.warn.mock.calls.map(([{ warning }]) => warning).join('\n'),
    storeError: () => shutdown.snapshot().stages[0].storeError,
  };
}

function connect(url, options = {}) {
  const connection = new Redis(url, { maxRetriesPerRequest: null, ...options });
  world.defer(() => connection.disconnect());
  return connection.on('error', () => {});
}

/** A Redis that the test may configure, and take `down` until it calls `restart`. */
async function ownRedis() {
  const server = await startRedis('');
  world.defer(() => server.stop());
  const admin = connect(server.url);
  async function down() {
    const last = connect(server.url, { retryStrategy: null });
    await last.shutdown().catch(() => {});
  }
  return { ...server, admin, down };
}

function open(connection, options = {}) {
  const queue = new BullQueue(connection, { name: world.name, ...options });
  world.defer(() => Promise.race([queue.close(), sleep(5_000, null, { ref: false })]));
  return queue;
}

function startWorker(url, ...flags) {
  const program = bundle(join(__dirname, 'bullmq-worker.ts'));
  const child = spawn(process.execPath, [...flags, program, url, world.name]);
  world.defer(() => child.kill('SIGKILL'));
  const seen = { stdout: '', stderr: '', end: undefined };
  child.stdout.on('data', (text) => (seen.stdout += text));
  child.stderr.on('data', (text) => (seen.stderr += text));
  child.on('close', (code, signal) => (seen.end = code ?? signal));
  async function stop() {
    child.kill('SIGTERM');
    await until(() => seen.end !== undefined, 20_000);
    return seen.end;
  }
  return { seen, stop };
}

describe('While Redis is away', () => {
  it.each([
    ['a client', (url) => connect(url)],
    ['a client with no offline queue', (url) => connect(url, { enableOfflineQueue: false })],
    ['plain options', (url) => ({ url })],
  ])('a service on %s waits, and then goes on in order', async (_, connectionTo) => {
    const redis = await ownRedis();
    const { shutdown, stop, logged, storeError } = newShutdown();
    const queue = open(connectionTo(redis.url), { shutdown });
    const { open: finish, opened } = gate();
    const handled = [];
    shutdown.spawn('work', () => queue.consume((item) => (handled.push(item), opened)));
    await Promise.all(range(5).map((item) => queue.put(item)));
    await until(() => shutdown.snapshot().totals.accepted === 2);

    await redis.down();
    const puts = Promise.all(range(20).map((item) => queue.put(5 + item)));
    finish();
    await until(() => storeError() === 'disconnected', 8_000).finally(redis.restart);
    await puts;
    await until(() => handled.length === 25 && !storeError());
    expect(handled).toEqual(range(25));
    expect(logged()).toMatch(/waiting for its store.*not connected/);
    await until(async () => (await queue.stats()).claimed === 0);
    expect(await queue.stats()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
    expect(await stop()).toMatchObject({ ok: true });
  });

  it('for longer than the lease, a consumer gives up what it holds, and goes on', async () => {
    const redis = await ownRedis();
    const { shutdown, stop, logged } = newShutdown();
    const queue = open(connect(redis.url), { shutdown, leaseMs: 1_000 });
    await Promise.all(range(2).map((item) => queue.put(item)));
    const [signals, handled] = [[], []];
    const handler = (item, { signal }) =>
      signals.push(signal) === 1 ? NEVER : void handled.push(item);
    shutdown.spawn('work', () => queue.consume(handler));
    await until(() => shutdown.snapshot().totals.accepted === 2);
    await redis.down();
    await until(() => signals[0].aborted, 10_000).finally(redis.restart);
    await until(() => handled.length === 2);
    expect(sorted(handled)).toEqual([0, 1]);
    expect(logged()).not.toMatch('blocked');
    expect(await stop()).toMatchObject({ ok: true });
  });

  it('an idle worker stops at once, and leaves nothing open', async () => {
    const redis = await ownRedis();
    await open(redis.admin).put('one');
    const { seen, stop } = startWorker(redis.url);
    await until(async () => seen.stdout && !(await redis.admin.llen(key('active'))));
    await redis.down();
    await until(() => seen.stderr.includes('STORE_UNAVAILABLE'), 10_000);
    expect(await stop()).toBe(0);
  });
});

describe('A connection that cannot work', () => {
  it('has its wrong port told by a put and by a consumer', async () => {
    const [port] = await freePorts(1);
    const url = `redis://127.0.0.1:${port}`;
    const { seen, stop } = startWorker(url);
    const queue = open(connect(url));
    const signal = AbortSignal.timeout(30_000);
    const errors = await Promise.all([
      queue.put(1, { signal }).catch((error) => error),
      Promise.race([queue.stats(), sleep(30_000, null, { ref: false })]).catch((error) => error),
    ]);
    expect(errors).toEqual([failure('disconnected'), failure('disconnected')]);
    expect(errors[0].message).toMatch(`ECONNREFUSED 127.0.0.1:${port}`);
    await until(() => seen.stderr.includes(`ECONNREFUSED 127.0.0.1:${port}`));
    expect(await stop()).toBe(0);
  });

  it.each([
    ['wrong', ':hunter2@', 'WRONGPASS'],
    ['missing', '', 'NOAUTH'],
  ])('has its %s password told by both, and not repeated', async (_, credentials, cause) => {
    const redis = await ownRedis();
    await redis.admin.config('SET', 'requirepass', 'right');
    const url = redis.url.replace('//', `//${credentials}`);
    for (const connection of [connect(url), { url }]) {
      const queue = open(connection);
      const silence = sleep(9_000, {}, { ref: false });
      const errors = await Promise.all([
        Promise.race([queue.put(1), silence]).catch((error) => error),
        Promise.race([outcomeOf(queue.consume(() => {})), silence]).then(({ error }) => error),
      ]);
      const told = { code: 'STORE_FAILED', message: expect.stringMatching(cause) };
      expect(errors).toMatchObject([told, told]);
      expect(inspect(errors, { depth: null })).not.toMatch('hunter2');
    }
  });

  it('fails an idle consumer once its owner has closed it', async () => {
    const connection = connect(world.target.address);
    const queue = open(connection, { leaseMs: 400 });
    await queue.put(0);
    const outcome = outcomeOf(queue.consume(() => {}));
    await until(async () => (await world.stored()) === 0);
    connection.disconnect();
    const silence = sleep(20_000, 'silent', { ref: false });
    expect(await Promise.race([outcome, silence])).toEqual({ error: failure('disconnected') });
  });
});

describe('When Redis is out of memory', () => {
  it('a running consumer keeps its locks, and drains', async () => {
    const { admin, url } = await ownRedis();
    const { shutdown, stop } = newShutdown();
    const queue = open(connect(url), { shutdown, leaseMs: 2_000 });
    await Promise.all(range(50).map((item) => queue.put(item, { id: `item-${item}` })));
    const { open: finish, opened } = gate();
    const handler = jest.fn(async (item, { attempt }) => {
      await opened;
      if (item === 20 && attempt === 1) throw new Error('once');
    });
    const retry = { attempts: 2, delayMs: 1, requeue: true };
    const outcome = outcomeOf(queue.consume(handler, { retry }));
    await until(() => shutdown.snapshot().totals.accepted === 2);
    await admin.config('SET', 'maxmemory', '1');
    await expect(queue.put('more')).rejects.toEqual(failure('full'));
    await sleep(2_500);
    finish();
    await until(() => handler.mock.calls.length === 51, 10_000);
    expect(await stop()).toMatchObject({ ok: true, items: [{ done: 50, handedBack: 0 }] });
    expect(await outcome).toEqual({ results: [] });
  });

  it('a consumer that starts says so, and waits for room', async () => {
    const { admin, url } = await ownRedis();
    const { shutdown, storeError } = newShutdown();
    const queue = open(connect(url), { shutdown });
    await queue.put(0);
    await admin.config('SET', 'maxmemory', '1');
    const seen = takeItems(queue, 1).catch((error) => error);
    await until(() => storeError() === 'full', 10_000);
    await admin.config('SET', 'maxmemory', '0');
    expect(await seen).toMatchObject([{ item: 0 }]);
  });

  it('an evicted job reaches no handler, and is logged and reported', async () => {
    const { shutdown, stop, logged } = newShutdown();
    const queue = await world.fill(range(3));
    await queue.put({}, { id: 'empty' });
    await world.client.connection.del(key('item-1'));
    const handled = [];
    shutdown.spawn('work', () => queue.consume((item) => void handled.push(item)));
    await until(async () => (await world.stored()) === 0);
    expect(handled).toEqual([0, 2, {}]);
    expect(logged()).toMatch(/"item-1".*evicted.*noeviction/);
    await expect(queue.put(1, { id: 'item-1' })).rejects.toMatchObject({ code: 'DUPLICATE_ID' });
    expect(await stop()).toMatchObject({ ok: false, items: [{ done: 3, failed: 1 }] });
  });
});

describe('A worker', () => {
  it('starts nothing that it may have lost in a stall, and names the stall', async () => {
    await world.fill(range(3));
    const { shutdown, stop } = newShutdown();
    const { open: stall, opened } = gate();
    const started = [];
    async function handler(item, { redelivered }) {
      if (started.push({ item, redelivered }) > 1) return;
      await opened;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1_100);
    }
    const queue = world.queue({ leaseMs: 1_000 });
    shutdown.spawn('work', () => queue.consume(handler, { capacity: 2 }));
    await until(() => shutdown.snapshot().totals.accepted === 3);
    stall();
    await until(async () => (await world.stored()) === 0);
    expect(started.filter(({ redelivered }) => !redelivered)).toMatchObject([{ item: 0 }]);
    expect((await stop()).warnings).toMatchObject([{ code: 'LEASE_EXPIRED' }]);
  });

  it('handles 16 items of 10 MB at a concurrency of 16 in a heap of 128 MB', async () => {
    const queue = world.queue();
    for (const text of Array(16).fill('x'.repeat(1e7))) await queue.put(text);
    const { seen, stop } = startWorker(world.target.address, '--max-old-space-size=128');
    await until(async () => seen.end !== undefined || (await world.stored()) === 0, 120_000);
    expect([await stop(), seen.stdout]).toEqual([0, '10000000\n'.repeat(16)]);
  }, 180_000);

  it('puts back 2,000 claims in their order at the deadline', async () => {
    const { shutdown, stop } = newShutdown({ graceMs: 0, cleanupMs: 30_000 });
    const queue = open(connect(world.target.address), { shutdown });
    await Promise.all(range(2_000).map((item) => queue.put(item, { id: `item-${item}` })));
    shutdown.spawn('work', () => queue.consume(() => NEVER, { capacity: 2_000 }));
    await until(() => shutdown.snapshot().totals.accepted === 2_000, 120_000);
    expect(await stop()).toMatchObject({ items: [{ handedBack: 2_000 }] });
    const waiting = await world.client.connection.lrange(key('wait'), 0, -1);
    expect(waiting.reverse()).toEqual(range(2_000).map((item) => `item-${item}`));
  }, 180_000);
});

it("takes none of the queue's own keys for a job to remove", async () => {
  const queue = await world.fill(range(1));
  const answers = await Promise.all(['wait', 'events', 'id'].map((id) => queue.remove(id)));
  expect([answers, await world.stored()]).toEqual([[false, false, false], 1]);
});
