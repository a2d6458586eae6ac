// Pins what src/durable/bullmq/internals.ts and scripts.ts take from BullMQ beyond its public API.
// If a new version of BullMQ fails here, mend those files before anything else.
import { Job, Worker } from 'bullmq';
import { useBackend } from '../durable/backend';
import { until } from '../durable/helpers';
import { useRedis } from './backends';

const world = useBackend(useRedis().backend);
const plain = (work) => world.client.onQueue(world.name, work);
const hash = () => world.client.connection.hgetall(`bull:${world.name}:one`);

async function manualWorker(options = {}) {
  await plain((queue) => queue.add('a', [1], { jobId: 'one' }));
  const worker = new Worker(world.name, async () => {}, {
    connection: world.client.connection,
    autorun: false,
    // Early versions of BullMQ 5 start these timers even as they close.
    stalledInterval: 20,
    skipLockRenewal: true,
    ...options,
  });
  world.defer(() => worker.close(true));
  return worker;
}

describe("BullMQ's internals", () => {
  it('claim through moveToActive, and build the job in nextJobFromJobData', async () => {
    const worker = await manualWorker();
    const [claim, build] = ['moveToActive', 'nextJobFromJobData'].map((m) => jest.spyOn(worker, m));
    const job = await worker.getNextJob('token');
    expect(await claim.mock.results[0].value).toBe(job);
    expect(build.mock.calls).toEqual([[expect.objectContaining({ data: '[1]' }), 'one', 'token']]);
    expect(await build.mock.results[0].value).toBe(job);
  });

  it("answer a completion with nextJobFromJobData's first two arguments", async () => {
    const worker = await manualWorker();
    await plain((queue) => queue.add('a', [2], { jobId: 'two' }));
    const [json, id] = await (await worker.getNextJob('token')).moveToCompleted(0, 'token', true);
    expect([json.data, id]).toEqual(['[2]', 'two']);
  });

  it('keep data, failedReason, finishedOn and atm in the hash of a failed job', async () => {
    const job = await (await manualWorker()).getNextJob('token');
    await job.moveToFailed(new Error('no'), 'token');
    const finishedOn = expect.stringMatching(/^\d{13}$/);
    expect(await hash()).toMatchObject({ data: '[1]', failedReason: 'no', finishedOn, atm: '1' });
  });

  it("keep a lock, the suspects of a stall and the queue's limits in keys of these names", async () => {
    const { connection } = world.client;
    const key = (name) => `bull:${world.name}:${name}`;
    const worker = await manualWorker({ stalledInterval: 200 });
    await worker.getNextJob('token');
    await worker.startStalledCheckTimer();
    await until(() => connection.sismember(key('stalled'), 'one'));
    await plain((queue) => queue.setGlobalConcurrency(4));
    expect(await connection.get(key('one:lock'))).toBe('token');
    await until(async () => (await connection.pttl(key('stalled-check'))) > 0);
    expect(await connection.hget(key('meta'), 'concurrency')).toBe('4');
    expect(await hash()).toMatchObject({ name: 'a', ats: '1' });
  });

  it('count stalls in stc, or in stalledCounter', async () => {
    const worker = await manualWorker({ lockDuration: 20 });
    await worker.getNextJob('token');
    await worker.startStalledCheckTimer();
    await until(async () => (await world.ready()) === 1);
    const { stc, stalledCounter } = await hash();
    expect(stc ?? stalledCounter).toBe('1');
  });
});

describe('A version of BullMQ', () => {
  it.each([
    ['moveToWait', Job, 'needs bullmq 5.41 or later'],
    ['moveToActive', Worker, 'cannot use this version of bullmq'],
    ['nextJobFromJobData', Worker, 'cannot use this version of bullmq'],
  ])('is refused if it has no %s', (method, { prototype }, message) => {
    const descriptor = Object.getOwnPropertyDescriptor(prototype, method);
    world.defer(() => Object.defineProperty(prototype, method, descriptor));
    delete prototype[method];
    expect(() => world.queue()).toThrow(message);
  });
});
