import { inspect } from 'node:util';
import { FlowProducer, Worker } from 'bullmq';
import { BullQueue } from 'rx-drain/bullmq';
import { takeItems, useBackend } from '../durable/backend';
import { conformance } from '../durable/conformance';
import { crashRun } from '../durable/crash';
import { outcomeOf, range, until } from '../durable/helpers';
import { expectWhole, readRecorded } from '../durable/recorded';
import { failure, useRedis } from './backends';

const { backend, server } = useRedis();

describe('BullQueue', () => conformance(backend));

describe('BullQueue on what earlier releases stored', () => {
  const world = useBackend(backend);

  it.each([
    ['b0a6d25/bullmq-1.json', {}],
    ['337b0ac/bullmq-1.json', { delay: true }],
  ])('opens %s whole', async (name, features) => {
    for (const [command, key, ...values] of JSON.parse(readRecorded(name))) {
      await world.client.connection.call(command, key.replace('orders', world.name), ...values);
    }
    await expectWhole(world.queue({ leaseMs: 500 }), features);
  });
});

it('hides the password of a URL that the driver refuses', async () => {
  // No socket can have this port.
  const queue = new BullQueue(
    { url: 'redis://app:hunter2@127.0.0.1:99999' },
    { name: 'orders', leaseMs: 100 },
  );
  const errors = [
    await queue.put(1).catch((error) => error),
    (await outcomeOf(queue.consume(() => {}))).error,
  ];
  await queue.close();
  expect(errors).toEqual([failure('other'), failure('other')]);
  expect(inspect(errors, { depth: null })).not.toMatch('hunter2');
});

describe('BullQueue and plain BullMQ', () => {
  const world = useBackend(backend);
  const plain = (work) => world.client.onQueue(world.name, work);

  it('handles the jobs of a plain producer, by their priority and delay', async () => {
    await plain((queue) =>
      queue.addBulk([
        { name: 'a', data: { at: 3 }, opts: { delay: 500, priority: 9 } },
        { name: 'b', data: { at: 2 }, opts: { priority: 2, jobId: 'mine' } },
        { name: 'c', data: { at: 1 }, opts: { priority: 1 } },
      ]),
    );
    expect(await takeItems(world.queue(), 3)).toMatchObject([
      { item: { at: 1 }, id: '3' },
      { item: { at: 2 }, id: 'mine' },
      { item: { at: 3 }, id: '1' },
    ]);
    expect(await plain((queue) => queue.getCompletedCount())).toBe(3);
  });

  it('runs a flow, children first', async () => {
    const flows = new FlowProducer({ connection: world.client.connection });
    const job = (name) => ({ name, queueName: world.name, data: name });
    await flows.add({ ...job('parent'), children: [job('child')] });
    await flows.close();
    expect(await takeItems(world.queue(), 2)).toMatchObject([
      { item: 'child' },
      { item: 'parent' },
    ]);
  });

  it('puts jobs that a plain worker handles, under a prefix and a job name', async () => {
    const { connection } = world.client;
    await world.queue({ prefix: 'shop', jobName: 'charge' }).put({ cents: 5 }, { id: 'order-1' });
    const jobs = [];
    const worker = new Worker(world.name, async (job) => jobs.push(job), {
      connection,
      prefix: 'shop',
    });
    await until(() => jobs.length === 1);
    await worker.close();
    await connection.del(await connection.keys(`shop:${world.name}:*`));
    expect(jobs).toMatchObject([{ id: 'order-1', name: 'charge', data: { cents: 5 } }]);
  });

  it("makes a dead letter a failed job, whatever the job's attempts, for BullMQ to retry", async () => {
    await plain((queue) => queue.add('a', 1, { jobId: 'one', attempts: 3 }));
    const queue = world.queue({ onDeadLetter: () => queue.close() });
    await outcomeOf(
      queue.consume(() => Promise.reject(new Error('declined')), { retry: { attempts: 1 } }),
    );
    await plain(async (queue) => {
      const [job] = await queue.getFailed();
      expect(job.failedReason).toBe('failed: Error: declined');
      await job.retry();
    });
    expect(await takeItems(world.queue(), 1)).toEqual([{ item: 1, id: 'one', redelivered: true }]);
  });

  it('gives a job that crashed its workers a fresh start when BullMQ retries it', async () => {
    await world.fill([0]);
    await world.client.connection.hset(`bull:${world.name}:item-0`, { stc: 5, stalledCounter: 5 });
    const run = () => {
      const queue = world.queue({ onDeadLetter: () => queue.close() });
      return outcomeOf(queue.consume(() => (queue.close(), ['ran'])));
    };
    expect(await run()).toEqual({ results: [] });
    await plain(async (queue) => (await queue.getJob('item-0')).retry());
    expect(await run()).toEqual({ results: ['ran'] });
  });

  it('keeps an id readable where BullMQ cannot take it as it is', async () => {
    const queue = world.queue();
    for (const id of ['1042', 'order:7']) await queue.put(0, { id });
    const jobs = await plain((queue) => queue.getWaiting());
    expect(jobs.map(({ id }) => id).sort()).toEqual(['rx-drain~1042', 'rx-drain~order%3A7']);
  });

  it('keeps its capacity against puts that come together', async () => {
    const queue = world.queue({ capacity: 5 });
    await Promise.allSettled(range(50).map((item) => queue.put(item, { id: `item-${item}` })));
    await queue.put(0, { id: 'item-0' });
    await expect(queue.put(1, { id: 'item-0' })).rejects.toMatchObject({ code: 'DUPLICATE_ID' });
    expect(await world.stored()).toBe(5);
  });

  it('rides out a reconnect', async () => {
    const line = await world.line();
    const queue = world.queue({}, line.client);
    await queue.put(0);
    const handler = async (item) => {
      if (item === 1) queue.close();
      else await (line.drop(), queue.put(1));
      return item;
    };
    expect(await outcomeOf(queue.consume(handler))).toEqual({ results: [0, 1] });
    expect(await world.stored()).toBe(0);
  });

  it('fails clearly when Redis refuses, or the connection has been closed', async () => {
    const { client } = await world.line();
    const queue = world.queue({}, client);
    await client.connection.set(`bull:${world.name}:wait`, 'not a list');
    await expect(queue.put(0)).rejects.toEqual(failure('incompatible'));
    expect(await outcomeOf(queue.consume(() => {}))).toEqual({ error: failure('incompatible') });
    await client.connection.del(await client.connection.keys(`bull:${world.name}:*`));
    await client.close();
    await expect(queue.put(1)).rejects.toEqual(failure('disconnected'));
    await queue.close();
  });

  it('refuses to consume on a connection that gives up, and opens no other', async () => {
    const connection = world.client.connection.duplicate({ maxRetriesPerRequest: 20 });
    world.defer(() => connection.disconnect());
    const duplicate = jest.spyOn(connection, 'duplicate');
    const queue = new BullQueue(connection, { name: world.name });
    await queue.put(0);
    const { error } = await outcomeOf(queue.consume(() => {}));
    await queue.close();
    expect(error.message).toMatch('maxRetriesPerRequest');
    expect(duplicate).not.toHaveBeenCalled();
  });

  it('names a bad argument', () => {
    expect(() => new BullQueue(server.url, { name: 'x' })).toThrow('connection must be');
    expect(() => world.queue({ name: 'a:b' })).toThrow('name must have no colon');
    expect(() => world.queue({ leaseMs: 0 })).toThrow('leaseMs must be');
  });

  it('loses no acknowledged item in 10 kills and a restart of Redis', async () => {
    const { target, name } = world;
    const restartBroker = server.restart;
    const figures = await crashRun({ target, name, kills: 10, seed: 20_253, restartBroker });
    console.log(figures);
    expect(figures).toMatchObject({ lost: 0, deadLetters: 0 });
    expect(figures.acknowledged).toBeGreaterThan(0);
  }, 400_000);
});
