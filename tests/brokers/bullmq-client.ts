import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { BullQueue } from 'rx-drain/bullmq';
import type { Client } from '../durable/targets';

export async function connect(url): Promise<Client> {
  const connection = new Redis(url, { maxRetriesPerRequest: null, retryStrategy: () => 100 });
  connection.on('error', () => {});
  async function onQueue(name, work) {
    const queue = new Queue(name, { connection });
    return work(queue).finally(() => queue.close());
  }
  const count = (name, ...states) => onQueue(name, (queue) => queue.getJobCountByTypes(...states));
  return {
    connection,
    onQueue,
    // The shared tests may set `pollMs`, which this store does not take.
    queue: ({ pollMs: _, ...options }) => new BullQueue(connection, options),
    async putRaw(name, jobId, body) {
      await onQueue(name, (queue) => queue.add('raw', {}, { jobId }));
      await connection.hset(`bull:${name}:${jobId}`, 'data', body);
    },
    ready: (name) => count(name, 'waiting'),
    stored: (name) => count(name, 'waiting', 'delayed', 'active'),
    deadIds: (name) => connection.zrange(`bull:${name}:failed`, '0', '-1'),
    remove: (name) => onQueue(name, (queue) => queue.obliterate({ force: true })),
    close: async () => connection.disconnect(),
  };
}
