import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectAmqp } from 'amqplib';
import { RabbitQueue } from 'rx-drain/rabbitmq';
import type { Client } from '../durable/targets';

const manifest = readFileSync(join(dirname(require.resolve('amqplib')), 'package.json'), 'utf8');
const hasRecovery = !JSON.parse(manifest).version.startsWith('0.');

/** What amqplib's `recovery` does, for the versions that lack it. */
async function connectAgainAndAgain(url) {
  let isClosed = false;
  let current;
  async function open() {
    while (!isClosed) {
      const model = await connectAmqp(url, { noDelay: true }).catch(() => sleep(50));
      if (model)
        return model.on('error', () => {}).on('close', () => isClosed || (current = open()));
    }
  }
  await (current = open());
  return {
    createConfirmChannel: async () => (await current).createConfirmChannel(),
    close: async () => ((isClosed = true), (await current)?.close().catch(() => {})),
  };
}

export async function connect(url): Promise<Client> {
  const recovery = { initialDelay: 50, maxDelay: 500 };
  const connection = hasRecovery
    ? (await connectAmqp(url, { recovery, noDelay: true })).on('error', () => {})
    : await connectAgainAndAgain(url);
  async function onChannel(work) {
    const channel = await connection.createConfirmChannel();
    channel.on('error', () => {});
    const result = await work(channel);
    await channel.close();
    return result;
  }
  const ready = (name) =>
    onChannel(async (channel) => (await channel.checkQueue(name)).messageCount);
  return {
    connection,
    onChannel,
    // The shared tests give every store a lease, and here the connection is the lease.
    queue: ({ leaseMs: _, ...options }) => new RabbitQueue(connection, options),
    putRaw: (name, messageId, body) =>
      onChannel((channel) => {
        channel.sendToQueue(name, Buffer.from(body), { messageId });
        return channel.waitForConfirms();
      }),
    ready,
    stored: ready,
    deadIds: (name) =>
      onChannel(async (channel) => {
        const ids = [];
        for (let letter; (letter = await channel.get(`${name}.dead`));) {
          ids.push(letter.properties.messageId);
        }
        channel.nackAll();
        await channel.checkQueue(`${name}.dead`);
        return ids;
      }),
    remove: (name) =>
      onChannel((channel) =>
        Promise.all(['', '.dead', '.overflow'].map((end) => channel.deleteQueue(name + end))),
      ),
    close: () => connection.close(),
  };
}
