// Usage: npm run test:outage -- [sqlite] [postgres] [rabbitmq] [bullmq]
// A service with no options goes through a restart of its store, and a minute without its API.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown } from 'rx-drain';
import { until } from '../durable/helpers';
import { connect } from '../durable/targets';
import { storesOf } from './stores';

const OUTAGE_MS = 60_000;

async function run({ backend, kind, start }) {
  const { url, stop, restart } = await start();
  const [put, charged] = [new Set(), []];
  let isDown = false;
  const api = createServer((request, response) => {
    if (!isDown) charged.push(request.url.slice(1));
    response.writeHead(isDown ? 503 : 204).end();
  });
  await once(api.listen(0, '127.0.0.1'), 'listening');
  const client = await connect({ kind, address: url });
  const orders = client.queue<string>({ name: `outage-${Date.now()}` });
  const shutdown = new Shutdown();

  async function charge(order) {
    const { ok } = await fetch(`http://127.0.0.1:${(api.address() as AddressInfo).port}/${order}`);
    if (!ok) throw new Error('The API is down.');
  }
  let [isProducing, refusedPuts] = [true, 0];
  async function produce() {
    for (let order = 0; isProducing; order++, await sleep(50)) {
      await orders.put(`${order}`).then(
        () => put.add(`${order}`),
        () => refusedPuts++,
      );
    }
  }
  shutdown.spawn('charge', () => orders.consume(charge));
  const producing = produce();

  await sleep(2_000);
  await restart?.();
  await sleep(2_000);
  isDown = true;
  await sleep(OUTAGE_MS / 2);
  await restart?.();
  await sleep(OUTAGE_MS / 2);
  isDown = isProducing = false;
  await producing;
  const lost = () => [...put].filter((order) => !charged.includes(order)).length;
  await until(async () => (await sleep(500), lost() === 0), 180_000).catch(() => {});
  const { dead } = await orders.stats();
  shutdown.request();
  const { ok } = await shutdown.done;
  const duplicates = charged.length - new Set(charged).size;
  console.log(
    backend,
    JSON.stringify({ put: put.size, refusedPuts, lost: lost(), duplicates, dead, ok }),
  );
  if (lost() + dead > 0 || !ok) process.exitCode = 1;
  api.close().closeAllConnections();
  await client.close();
  await stop();
}

Promise.all(storesOf(process.argv.slice(2)).map(run));
