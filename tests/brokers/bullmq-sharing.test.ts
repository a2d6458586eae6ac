// What plain BullMQ users set on their jobs and their queue holds for our consumers too.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, QueueEvents, Worker } from 'bullmq';
import { boundedConcatMap, Shutdown } from 'rx-drain';
import { takeItems, useBackend } from '../durable/backend';
import { gate, outcomeOf, range, until } from '../durable/helpers';
import { useRedis } from './backends';

const world = useBackend(useRedis().backend);
const plain = (work) => world.client.onQueue(world.name, work);
const key = (name) => `bull:${world.name}:${name}`;
const newShutdown = () => new Shutdown({ logger: { info() {}, warn() {}, error() {} } });
const itWith = (isThere) => (isThere ? it : it.skip);

describe("A plain job's own attempts", () => {
  /** Fails every attempt at the job, and lists when each began. */
  async function failAll(jobOptions, options = {}) {
    await plain((queue) => queue.add('a', 1, { removeOnFail: true, ...jobOptions }));
    const starts = [];
    const queue = world.queue({ shutdown: newShutdown(), onDeadLetter: () => queue.close() });
    const outcome = outcomeOf(
      queue.consume(() => (starts.push(Date.now()), Promise.reject(new Error('no'))), options),
    );
    const silence = sleep(20_000, 'no dead letter', { ref: false });
    expect(await Promise.race([outcome, silence])).toEqual({ results: [] });
    return starts;
  }

  it.each([1, 5, 15])('hold, if they are %i', async (attempts) => {
    expect(await failAll({ attempts })).toHaveLength(attempts);
  });

  it('wait for their backoff', async () => {
    const starts = await failAll({ attempts: 3, backoff: { type: 'exponential', delay: 100 } });
    expect(starts).toHaveLength(3);
    expect(starts[1] - starts[0]).toBeGreaterThanOrEqual(100);
    expect(starts[2] - starts[1]).toBeGreaterThanOrEqual(200);
  });

  it('take the default wait for a strategy that only plain workers know', async () => {
    const starts = await failAll({ attempts: 2, backoff: { type: 'theirs' } });
    expect(starts).toHaveLength(2);
    expect(starts[1] - starts[0]).toBeGreaterThanOrEqual(750);
  });

  it("give way to consume's retry", async () => {
    const retry = { attempts: 2, delayMs: 1, requeue: true };
    expect(await failAll({ attempts: 5 }, { retry })).toHaveLength(2);
  });
});

describe('A result', () => {
  it('stays out of Redis if we put the item', async () => {
    await world.fill(range(20));
    const queue = world.queue();
    await outcomeOf(queue.consume((item) => (item === 19 && queue.close(), ['x'.repeat(50_000)])));
    const events = await world.client.connection.xrange(key('events'), '-', '+');
    expect(JSON.stringify(events).length).toBeLessThan(50_000);
  });

  it('reaches a plain producer, also one whose jobs are removed once complete', async () => {
    const events = new QueueEvents(world.name, {
      connection: { url: world.target.address },
      lastEventId: '0',
    });
    world.defer(() => events.close());
    const completed = new Promise((resolve) => events.once('completed', resolve));
    await plain((queue) => queue.add('a', 2, { removeOnComplete: true }));
    const queue = world.queue();
    await outcomeOf(queue.consume(async (item) => (queue.close(), item * 3)));
    expect(await completed).toMatchObject({ returnvalue: 6 });
  });
});

it('warns of a repeatable job of BullMQ 5.7 that it cannot repeat, and handles all', async () => {
  // As bullmq 5.7 stored `add('tick', 'tick', { repeat: { every: 3_600_000 } })`.
  const [at, rjk, { connection }] = [1_700_000_000_000, 'tick::::3600000', world.client];
  const jobId = `repeat:29f4ba3a681142c70ece21dc900565a2:${at}`;
  const repeat = { every: 3_600_000, count: 1 };
  const opts = JSON.stringify({ prevMillis: at, timestamp: at, jobId, repeat, attempts: 0 });
  await connection.hset(key(jobId), { name: 'tick', data: '"tick"', opts, timestamp: at, rjk });
  await connection.zadd(key('repeat'), at, rjk);
  await connection.lpush(key('wait'), jobId);
  await world.fill(range(10));

  const shutdown = newShutdown();
  const seen = await takeItems(world.queue({ shutdown }), 11);
  expect(seen.map(({ item }) => item)).toEqual(['tick', ...range(10)]);
  shutdown.request();
  const { ok, warnings = [] } = await shutdown.done;
  const warning = { code: 'STORE_NOTICE', message: expect.stringMatching('Legacy repeatable') };
  expect(ok).toBe(true);
  // BullMQ 5 repeats it.
  expect(warnings).toMatchObject('getBackend' in Queue.prototype ? [warning] : []);
});

describe("The queue's global limit", () => {
  itWith(Queue.prototype.setGlobalRateLimit)('on the rate counts starts', async () => {
    await plain((queue) => queue.setGlobalRateLimit(2, 100));
    await world.fill(range(10));
    const { open, opened } = gate();
    const starts = [];
    const queue = world.queue();
    const handler = () => (starts.push(Date.now()) === 10 && queue.close(), opened);
    const outcome = outcomeOf(queue.consume(handler, { capacity: 10 }));
    // Five periods, in which it could claim them all, to start them at once.
    await sleep(600);
    open();
    await outcome;
    // The nine after the first need five periods, and so four of them whole but for the first.
    expect(starts[9] - starts[1]).toBeGreaterThanOrEqual(250);
  });

  it('on concurrency counts what runs', async () => {
    await plain((queue) => queue.setGlobalConcurrency(4));
    await world.fill(range(20));
    const { open, opened } = gate();
    world.defer(open);
    const handler = jest.fn(() => opened);
    for (const running of [2, 4, 4]) {
      const subscription = world.queue().consume(handler, { concurrency: 2 }).subscribe();
      world.defer(() => subscription.unsubscribe());
      await until(() => handler.mock.calls.length >= running, 10_000);
      await sleep(100);
      expect([handler.mock.calls.length, await world.ready()]).toEqual([running, 20 - running]);
    }
  });

  it('leaves room for the items in later stages', async () => {
    await plain((queue) => queue.setGlobalConcurrency(10));
    const queue = await world.fill(range(3));
    const { open, opened } = gate();
    const handler = jest.fn(async (item) => item);
    const save = boundedConcatMap(() => opened, { capacity: 5 });
    const outcome = outcomeOf(queue.consume(handler).pipe(save));
    await until(() => handler.mock.calls.length === 3, 10_000).finally(open);
    await Promise.all([queue.close(), outcome]);
    expect(await world.stored()).toBe(0);
  });
});

it('takes over the job of a short lease beside a consumer with a long one', async () => {
  await world.fill([0]);
  const { connection } = world.client;
  // Early versions of BullMQ 5 start to run as they close.
  const dead = new Worker(world.name, null, { connection, lockDuration: 300 });
  dead.run = async () => {};
  await dead.getNextJob('token');
  await dead.close(true);
  const slow = world.queue({ leaseMs: 600_000 });
  const handler = jest.fn();
  outcomeOf(slow.consume(handler));
  await until(() => connection.exists(key('stalled-check')));
  outcomeOf(world.queue({ leaseMs: 300 }).consume(handler));
  await until(() => handler.mock.calls.length === 1, 20_000);
  expect(handler).toHaveBeenCalledWith(0, expect.objectContaining({ redelivered: true }));
});

describe('remove', () => {
  it("deletes a plain producer's waiting jobs, also in a paused queue", async () => {
    await plain(async (queue) => {
      await queue.add('a', 1);
      await queue.add('a', 2, { priority: 1 });
      await queue.pause();
    });
    const queue = world.queue();
    expect([await queue.remove('1'), await queue.remove('2')]).toEqual([true, true]);
    expect(await queue.stats()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
    expect(await world.client.connection.exists(key('1'), key('2'))).toBe(0);
  });

  it('leaves a completed job', async () => {
    await plain((queue) => queue.add('a', 1));
    await takeItems(world.queue(), 1);
    expect(await world.queue().remove('1')).toBe(false);
    expect(await plain((queue) => queue.getCompletedCount())).toBe(1);
  });
});

it('stores one of the items that several producers put under an id, and tells the others', async () => {
  const lines = await Promise.all(range(3).map(() => world.line()));
  const queues = lines.map(({ client }) => world.queue({}, client));
  const winners = [];
  for (const id of range(20)) {
    const puts = await Promise.allSettled(
      queues.map((queue, at) => queue.put(at, { id: `${id}` })),
    );
    expect(puts.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(2).fill('DUPLICATE_ID'));
    winners.push(puts.findIndex(({ reason }) => !reason));
  }
  await Promise.all(queues.map((queue) => queue.close()));
  expect((await takeItems(world.queue(), 20)).map(({ item }) => item)).toEqual(winners);
});
