import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { AssignerProtocol, Kafka, Partitioners, logLevel } from 'kafkajs';
import { bundle, range, sorted, until } from '../../durable/helpers';
import { Child, ROOT } from '../../node/process';
import { startMockKafka } from '../servers';
import { useTarget } from './target';

const target = useTarget();
const COUNT = 300;

let server;
let kafka;
let producer;
let admin;
beforeAll(async () => {
  server = await startMockKafka();
  kafka = new Kafka({ brokers: [server.url], logLevel: logLevel.NOTHING });
  producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  admin = kafka.admin();
  await Promise.all([producer.connect(), admin.connect()]);
});
afterAll(async () => {
  await Promise.all([producer?.disconnect(), admin?.disconnect()]);
  await server?.stop();
});

/** Makes a topic whose messages are their own offsets, all in the first partition. */
async function fill(topic) {
  const messages = range(COUNT).map((number) => ({ value: String(number), partition: 0 }));
  await producer.send({ topic, messages });
  const args = [server.url, topic, target.url, '--group', topic];
  async function committed() {
    await sleep(20);
    const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
    return Number(partitions.find(({ partition }) => partition === 0).offset);
  }
  return {
    consume: (...flags) => new Child([bundle(join(ROOT, 'examples/kafka.ts')), ...args, ...flags]),
    committed,
    reaches: (offset) => until(async () => (await committed()) === offset),
  };
}

/** Leads the group, and gives the first partition to the other member. */
async function lead(topic, sessionTimeout) {
  const { MemberAssignment, MemberMetadata } = AssignerProtocol;
  const name = 'RoundRobinAssigner';
  const assigner = () => ({
    name,
    version: 0,
    protocol: ({ topics }) => ({ name, metadata: MemberMetadata.encode({ version: 0, topics }) }),
    async assign({ members }) {
      // Unlike Kafka, the mock refuses a member that asks for its share after the leader has.
      await sleep(1_500);
      return members.map(({ memberId }, index) => ({
        memberId,
        memberAssignment: MemberAssignment.encode({
          version: 0,
          assignment: { [topic]: [index === 0 ? 1 : 0] },
        }),
      }));
    },
  });
  const leader = kafka.consumer({
    groupId: topic,
    partitionAssigners: [assigner],
    sessionTimeout,
    heartbeatInterval: 200,
    maxWaitTimeInMs: 100,
  });
  await leader.subscribe({ topic });
  await leader.run({ eachMessage: async () => {} });
  return leader;
}

test('commits within a batch, so SIGKILL repeats only what was running', async () => {
  const topic = await fill('killed');
  target.isHeld = (number) => number >= 200;
  const first = topic.consume();
  await topic.reaches(200);
  await until(() => target.seen.length === 208);
  await first.stop('SIGKILL');
  expect(await topic.committed()).toBe(200);
  expect(sorted(target.seen)).toEqual(range(208));
});

test('a stop finishes and commits what was accepted, and no more', async () => {
  const topic = await fill('stopped');
  target.isHeld = (number) => number >= 100;
  const consumer = topic.consume();
  await until(() => target.seen.length === 108);
  const ending = consumer.stop();
  await sleep(500);
  target.slow.open();
  const { code, stderr } = await ending;
  expect(stderr).toMatch(/^Shutdown \(SIGTERM\) drained in \d+ ms: ok/m);
  expect(code).toBe(0);
  expect(target.handled.length).toBeLessThan(COUNT);
  expect(sorted(target.handled)).toEqual(range(await topic.committed()));
});

test('a rebalance in the middle of a batch loses nothing, and is no fault', async () => {
  const topic = await fill('shared');
  target.isHeld = (number) => number >= 100;
  // The mock takes about this long over each rebalance.
  const sessionMs = 5_000;
  const leader = await lead('shared', sessionMs);
  const consumer = topic.consume('--session-ms', String(sessionMs));
  await topic.reaches(100).finally(() => leader.disconnect());
  await consumer.waitFor(/Response Heartbeat.*rebalancing/, 'stderr');
  target.slow.open();
  await topic.reaches(COUNT);

  const { code, stderr } = await consumer.stop();
  expect(stderr).toMatch(/^Shutdown \(SIGTERM\) drained in \d+ ms: ok/m);
  expect(code).toBe(0);
  // Only what the stage had accepted can come twice: 8 that ran, and 16 that waited.
  expect(target.seen.length).toBeLessThanOrEqual(COUNT + 24);
  expect(sorted([...new Set(target.handled)])).toEqual(range(COUNT));
});

test('a message that keeps failing ends the service, with the offset before it', async () => {
  const topic = await fill('failing');
  target.isRefused = (number) => number === 50;
  const { code, stderr } = await topic.consume().ended;
  expect(stderr).toContain('The target answered 503.');
  expect([code, await topic.committed()]).toEqual([1, 50]);
});
