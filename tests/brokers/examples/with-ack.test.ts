import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { jetstream, jetstreamManager } from '@nats-io/jetstream';
import { connect, nanos } from '@nats-io/transport-node';
import { bundle, range, sorted, until } from '../../durable/helpers';
import { Child, ROOT } from '../../node/process';
import { startMoto, startNats } from '../servers';
import { useTarget } from './target';

const target = useTarget();
const COUNT = 35;
/** Longer than any test, so a message that comes again was released by the example. */
const FOR_EVER_S = 600;
const run = (file, args) =>
  new Child([bundle(join(ROOT, 'examples', file)), ...args], {
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  });

/** Each broker has `fill(name, visibilityS)`, which makes a queue of COUNT messages. */
async function openNats() {
  const server = await startNats();
  const connection = await connect({ servers: server.url });
  const { streams, consumers } = await jetstreamManager(connection);
  async function fill(name, visibilityS) {
    await streams.add({ name, subjects: [name], retention: 'workqueue' });
    const ack_wait = nanos(visibilityS * 1_000);
    await consumers.add(name, { durable_name: 'poster', ack_policy: 'explicit', ack_wait });
    for (const number of range(COUNT)) await jetstream(connection).publish(name, String(number));
    return {
      consume: (...flags) => run('nats.ts', [server.url, name, 'poster', target.url, ...flags]),
      stored: async () => (await streams.info(name)).state.messages,
    };
  }
  return { fill, close: () => connection.close().then(server.stop) };
}

async function openSqs() {
  const server = await startMoto();
  // The SDK imports its modules in a way that Jest cannot follow. moto checks no signature.
  async function call(action, input) {
    const response = await fetch(server.url, {
      method: 'POST',
      headers: {
        authorization: 'AWS4-HMAC-SHA256 Credential=emulator/20260101/us-east-1/sqs/aws4_request',
        'content-type': 'application/x-amz-json-1.0',
        'x-amz-target': `AmazonSQS.${action}`,
      },
      body: JSON.stringify(input),
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  async function fill(QueueName, visibilityS) {
    const { QueueUrl } = await call('CreateQueue', { QueueName });
    for (const number of range(COUNT)) {
      await call('SendMessage', { QueueUrl, MessageBody: String(number) });
    }
    async function stored() {
      const { Attributes } = await call('GetQueueAttributes', {
        QueueUrl,
        AttributeNames: ['All'],
      });
      const { ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible } = Attributes;
      return Number(ApproximateNumberOfMessages) + Number(ApproximateNumberOfMessagesNotVisible);
    }
    const args = [QueueUrl, target.url, '--visibility-s', String(visibilityS)];
    return { consume: (...flags) => run('sqs.ts', [...args, ...flags]), stored };
  }
  return { fill, close: server.stop };
}

describe.each([
  ['NATS JetStream', openNats],
  ['SQS', openSqs],
])('the example for %s', (_, open) => {
  let broker;
  beforeAll(async () => void (broker = await open()));
  afterAll(() => broker?.close());
  const emptied = (queue) => until(async () => (await sleep(50), (await queue.stored()) === 0));

  test('keeps slow and waiting messages hidden, and gets a failed one again', async () => {
    const queue = await broker.fill('slow', 3);
    target.isHeld = () => true;
    const timesSeen = (number) => target.seen.filter((each) => each === number).length;
    target.isRefused = (number) => number === 0 && timesSeen(0) === 1;
    const consumer = queue.consume();
    await until(() => target.seen.length === 9);
    await sleep(4_000);
    expect(await queue.stored()).toBe(COUNT);

    target.slow.open();
    await emptied(queue);
    const { code, stderr } = await consumer.stop();
    expect(sorted(target.seen)).toEqual([0, ...range(COUNT)]);
    expect(stderr).toMatch(/failed: Error: The target answered 503/);
    expect(stderr).toMatch(/Shutdown \(SIGTERM\) drained/);
    expect(code).toBe(0);
  });

  test('releases at once all that a stop could not finish', async () => {
    const queue = await broker.fill('stopped', FOR_EVER_S);
    target.isHeld = (number) => number >= 3;
    const first = queue.consume('--grace-ms', '300');
    await until(() => target.seen.length === 11);
    expect((await first.stop()).code).toBe(1);
    expect(await queue.stored()).toBe(COUNT - 3);

    target.isHeld = () => false;
    queue.consume();
    await emptied(queue);
    expect(sorted(target.handled)).toEqual(range(COUNT));
  });

  test('loses nothing to SIGKILL', async () => {
    const queue = await broker.fill('killed', 2);
    target.isHeld = (number) => number >= 3;
    const first = queue.consume();
    await until(() => target.seen.length >= 11);
    await first.stop('SIGKILL');

    target.isHeld = () => false;
    queue.consume();
    await emptied(queue);
    expect(sorted([...new Set(target.handled)])).toEqual(range(COUNT));
  });
});
