import { setTimeout as sleep } from 'node:timers/promises';
import { FlowProducer, Worker } from 'bullmq';
import { Cluster, Redis } from 'ioredis';
import { Shutdown } from 'rx-drain';
import { BullQueue } from 'rx-drain/bullmq';
import { NEVER } from 'rxjs';
import { takeItems, useBackend } from '../durable/backend';
import { outcomeOf, range, until } from '../durable/helpers';
import { failure, useRedis } from './backends';
import { startRedis } from './servers';

const { backend, server } = useRedis();
const world = useBackend(backend);
const plain = (work) => world.client.onQueue(world.name, work);
const itemsOf = (seen) => seen.map(({ item }) => item);
const addressOf = (url) => ({ host: new URL(url).hostname, port: Number(new URL(url).port) });

async function addFlow(children, opts = {}) {
  const flows = new FlowProducer({ connection: world.client.connection });
  const job = (name, opts) => ({ name, queueName: world.name, data: name, opts });
  const parent = job('parent', { jobId: 'parent' });
  await flows.add({ ...parent, children: children.map((jobId) => job(jobId, { jobId, ...opts })) });
  await flows.close();
}

/** Makes a dead letter of each of the `count` jobs that wait, one after the other. */
async function buryAll(count) {
  const queue = world.queue({ onDeadLetter: () => --count === 0 && queue.close() });
  await outcomeOf(
    queue.consume(() => sleep(2).then(() => Promise.reject(new Error('no'))), {
      retry: { attempts: 1 },
    }),
  );
}

describe('A consumer that stops', () => {
  const interruptible = (_, { signal }) => sleep(60_000, undefined, { signal });

  it.each([
    ['a full window', 5, () => NEVER],
    ['a full window and a handler that ends late', 5, interruptible],
    ['room in its window and a handler that ends late', 20, interruptible],
  ])("keeps a key's order, with %s", async (_, capacity, handler) => {
    await world.fill(range(7));
    for (let stop = 0; stop < 3; stop++) {
      const shutdown = new Shutdown({ graceMs: 0, cleanupMs: 20_000 });
      outcomeOf(world.queue({ shutdown }).consume(handler, { key: () => 'one', capacity }));
      await until(() => shutdown.snapshot().totals.accepted === Math.min(7, capacity + 1));
      shutdown.request();
      await shutdown.done;
    }
    expect(itemsOf(await takeItems(world.queue(), 7))).toEqual(range(7));
  });

  it('puts back in order a job that came while it drained', async () => {
    const queue = await world.fill([0]);
    const handler = jest.fn(() => NEVER);
    const subscription = queue.consume(handler, { capacity: 5 }).subscribe();
    await until(() => handler.mock.calls.length === 1);
    const closed = queue.close();
    await world.fill([1, 2]);
    await until(async () => (await world.ready()) === 2);
    subscription.unsubscribe();
    await closed;
    expect(itemsOf(await takeItems(world.queue(), 3))).toEqual([0, 1, 2]);
  });
});

describe('A consumer', () => {
  it('starts jobs in order while its completions and its claims overlap', async () => {
    await plain((queue) => queue.addBulk(range(1_000).map((data) => ({ name: 'a', data }))));
    const seen = await takeItems(world.queue(), 1_000, { concurrency: 64 });
    expect(itemsOf(seen)).toEqual(range(1_000));
  });

  it('keeps its lock for many times leaseMs', async () => {
    await world.fill([0]);
    const queue = world.queue({ leaseMs: 1_000 });
    const handler = jest.fn(() => sleep(3_000).then(() => (queue.close(), 'done')));
    expect(await outcomeOf(queue.consume(handler))).toEqual({ results: ['done'] });
    expect(handler).toHaveBeenCalledTimes(1);
  });

  it("keeps a job scheduler going, and to the queue's rate limit", async () => {
    await plain(async (queue) => {
      await queue.setGlobalRateLimit?.(1, 100);
      await queue.upsertJobScheduler('tick', { every: 20 }, { data: { tick: true } });
    });
    expect(itemsOf(await takeItems(world.queue(), 4))).toEqual(Array(4).fill({ tick: true }));
  });

  it('fails with an error that only its worker hears of', async () => {
    await world.client.connection.set(`bull:${world.name}:stalled`, 'not a set');
    const outcome = outcomeOf(world.queue().consume(() => {}));
    expect(await Promise.race([outcome, sleep(10_000, 'silent', { ref: false })])).toEqual({
      error: failure('incompatible'),
    });
  });
});

describe('A connection', () => {
  it('may be plain options', async () => {
    const queue = new BullQueue(addressOf(server.url), { name: world.name });
    await queue.put(0);
    expect(itemsOf(await takeItems(queue, 1))).toEqual([0]);
    await new BullQueue(addressOf(server.url), { name: world.name }).close();
  });

  it('keeps the order of puts with and without an id, and outlives SCRIPT FLUSH', async () => {
    const queue = world.queue();
    await Promise.all(range(20).map((item) => queue.put(item, item % 2 ? { id: `${item}` } : {})));
    await world.client.connection.script('FLUSH');
    await queue.put(20, { id: 'last' });
    expect(itemsOf(await takeItems(queue, 21))).toEqual(range(21));
  });

  it('is refused with a keyPrefix, however that is given', () => {
    const options = { ...addressOf(server.url), keyPrefix: 'app:', lazyConnect: true };
    const url = `${server.url}?keyPrefix=app:`;
    for (const connection of [options, new Redis(options), { url }]) {
      const open = () => {
        const queue = new BullQueue(connection, { name: world.name });
        world.defer(() => queue.close());
      };
      expect(open).toThrow('keyPrefix. Use prefix');
    }
  });

  it('to Redis Cluster works with a prefix in braces, and fails clearly without', async () => {
    const node = await startRedis('', { isCluster: true });
    world.defer(() => node.stop());
    const admin = new Redis(node.url);
    await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
    await until(async () => /cluster_state:ok/.test(await admin.cluster('INFO')));
    admin.disconnect();
    const cluster = new Cluster([addressOf(node.url)]);
    world.defer(() => cluster.disconnect());

    const bare = new BullQueue(cluster, { name: 'orders' });
    await expect(bare.put(0)).rejects.toEqual(failure('incompatible'));
    await expect(bare.put(0, { id: 'a' })).rejects.toEqual(failure('incompatible'));
    await bare.close();
    const queue = new BullQueue(cluster, { name: 'orders', prefix: '{bull}' });
    await Promise.all([queue.put(1), queue.put(2, { id: 'a' })]);
    expect(await queue.remove('a')).toBe(true);
    expect(await queue.stats()).toMatchObject({ ready: 1 });
    expect(itemsOf(await takeItems(queue, 1))).toEqual([1]);
  });
});

describe('A flow', () => {
  it("gives the parent its children's results, and null for one that JSON cannot hold", async () => {
    await addFlow(['sum', 'huge']);
    const queue = world.queue();
    const handler = async (name, { id }) => {
      if (name !== 'parent') return name === 'sum' ? { total: 3 } : 1n;
      queue.close();
      return plain(async (queue) => (await queue.getJob(id)).getChildrenValues());
    };
    const { results } = await outcomeOf(queue.consume(handler));
    const key = (id) => `bull:${world.name}:${id}`;
    expect(results[2]).toEqual({ [key('sum')]: { total: 3 }, [key('huge')]: null });
  });

  it('lists a parent that its child failed, which no handler or onDeadLetter sees', async () => {
    await addFlow(['child'], { failParentOnFailure: true });
    const onDeadLetter = jest.fn();
    const queue = world.queue({ onDeadLetter });
    const handler = jest.fn(() => Promise.reject(new Error('no')));
    const outcome = outcomeOf(queue.consume(handler, { retry: { attempts: 1 } }));
    await until(async () => (await queue.stats()).dead === 2);
    expect(await queue.deadLetters()).toMatchObject([
      { id: 'child' },
      { id: 'parent', reason: 'failed', error: expect.stringMatching(/^child .* failed/) },
    ]);
    await queue.close();
    expect(await outcome).toEqual({ results: [] });
    expect([handler.mock.calls.length, onDeadLetter.mock.calls.length]).toEqual([1, 1]);
  });
});

describe('Delayed jobs', () => {
  it('hold what is put with delayMs or runAt', async () => {
    const queue = world.queue();
    const century = 100 * 365 * 86_400_000;
    await queue.put('never', { id: 'never', delayMs: century });
    const start = Date.now();
    await queue.put('past', { runAt: new Date(0) });
    await queue.put('first', { delayMs: 200 });
    await queue.put('second', { runAt: new Date(Date.now() + 400) });
    expect(itemsOf(await takeItems(queue, 3))).toEqual(['past', 'first', 'second']);
    expect(Date.now() - start).toBeGreaterThanOrEqual(400);
    expect(await plain((queue) => queue.getDelayed())).toMatchObject([
      { id: 'never', delay: century },
    ]);
  });
});

describe('Failed jobs', () => {
  it("are counted beside every other state, also in a queue that's paused", async () => {
    await world.fill([0]);
    await buryAll(1);
    await addFlow(['child']);
    await plain(async (queue) => {
      await queue.add('a', 1, { priority: 1 });
      await queue.add('a', 1, { delay: 600_000 });
      await queue.pause();
    });
    expect(await world.queue().stats()).toEqual({ ready: 3, delayed: 1, claimed: 0, dead: 1 });
  });

  it('are listed, requeued and deleted by id, whoever put them and whatever they hold', async () => {
    const queue = world.queue();
    await plain((queue) => queue.add('a', 'theirs'));
    await queue.put('ours', { id: 'a:b' });
    await buryAll(2);
    await world.client.putRaw(world.name, 'torn', '{"cut": ');
    await buryAll(1);
    const failed = { reason: 'failed', error: 'Error: no', attempts: 1, deadAt: expect.any(Date) };
    expect(await queue.deadLetters({ limit: 2 })).toEqual([
      { id: '1', body: '"theirs"', ...failed },
      { id: 'a:b', body: '"ours"', ...failed },
    ]);
    expect(await queue.deadLetters({ offset: 2, limit: Number.MAX_SAFE_INTEGER })).toMatchObject([
      { id: 'torn', body: '{"cut": ', reason: 'undecodable' },
    ]);
    expect(await queue.deleteDeadLetter('rx-drain~a%3Ab')).toBe(false);
    expect(await queue.deleteDeadLetter('torn')).toBe(true);
    for (const id of ['1', 'a:b']) expect(await queue.requeueDeadLetter(id)).toBe(true);
    for (const id of ['1', 'torn', 'meta']) {
      expect(await queue.requeueDeadLetter(id)).toBe(false);
      expect(await queue.deleteDeadLetter(id)).toBe(false);
    }
    expect(itemsOf(await takeItems(queue, 2))).toEqual(['theirs', 'ours']);
  });

  it('are requeued and deleted all at once, beyond one page', async () => {
    const queue = world.queue();
    const bury = async () => {
      let left = 300;
      const burier = world.queue({ onDeadLetter: () => --left === 0 && burier.close() });
      await outcomeOf(
        burier.consume(() => Promise.reject(new Error('no')), {
          concurrency: 100,
          retry: { attempts: 1 },
        }),
      );
    };
    await Promise.all(range(300).map((item) => queue.put(item)));
    await bury();
    expect(await queue.requeueDeadLetters()).toBe(300);
    await bury();
    await queue.put('alive');
    expect(await queue.deleteDeadLetters()).toBe(300);
    expect(await queue.stats()).toEqual({ ready: 1, delayed: 0, claimed: 0, dead: 0 });
  });

  it("include one past a plain worker's stall limit, without onDeadLetter", async () => {
    await world.fill([0]);
    const worker = new Worker(world.name, async () => {}, {
      connection: world.client.connection,
      autorun: false,
      ...{ lockDuration: 20, stalledInterval: 20, maxStalledCount: 0 },
    });
    await worker.getNextJob('token');
    await worker.startStalledCheckTimer();
    await until(async () => (await plain((queue) => queue.getActiveCount())) === 0);
    await worker.close(true);

    const onDeadLetter = jest.fn();
    const queue = world.queue({ onDeadLetter });
    const outcome = outcomeOf(queue.consume((item) => (queue.close(), [item])));
    await until(async () => (await queue.stats()).dead === 1);
    expect(await queue.deadLetters()).toMatchObject([{ id: 'item-0', reason: 'crashed' }]);
    await queue.requeueDeadLetters();
    expect(await outcome).toEqual({ results: [0] });
    expect(onDeadLetter).not.toHaveBeenCalled();
  });
});
