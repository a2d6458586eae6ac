// Adds 100 messages to a stream, and is the target that the consumer posts them to. It refuses the
// 10th, which is not JSON, and takes 20 seconds over the 30th.
//
//   node --import tsx examples/redis-stream/demo.ts redis://127.0.0.1:6379
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { readArguments } from '../support/arguments.js';

const { values: flags, positionals } = readArguments(
  'examples/redis-stream/demo.ts REDIS_URL [--stream NAME] [--port N]',
  1,
  { stream: { type: 'string', default: 'events' }, port: { type: 'string', default: '8080' } },
);

const server = createServer(async (request, response) => {
  try {
    const { order } = (await json(request)) as { order: number };
    await sleep(order === 30 ? 20_000 : 200);
    console.log(`Handled order ${Number(order)}`);
  } catch {
    response.statusCode = 400;
  }
  response.end();
});

server.listen(Number(flags.port), '127.0.0.1', async () => {
  const redis = new Redis(positionals[0] ?? '');
  for (let order = 1; order <= 100; order++) {
    await redis.xadd(flags.stream, '*', 'json', order === 10 ? '{oops' : JSON.stringify({ order }));
  }
  await redis.quit();
  console.log(`Serving http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
});
