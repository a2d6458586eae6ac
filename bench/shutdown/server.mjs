// One service, stopped in the way that the first argument names. Each way drains the same queue
// after its server has closed, so that only the stopping of the server differs. There is no load
// balancer, so none is given a delay for one: neither `delayMs`, nor terminus's `beforeShutdown`.
import * as http from 'node:http';
import * as http2 from 'node:http2';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown, WorkQueue } from 'rx-drain';

const [, , way, client] = process.argv;
const { createServer } = client === 'http2' ? http2 : http;
const shutdown = way === 'rx-drain' ? new Shutdown() : undefined;
const queue = new WorkQueue({ capacity: 1_000, shutdown });

async function save({ id }) {
  await sleep(2);
  console.log(`saved ${id}`);
}
queue.consume(save, { concurrency: 8 }).subscribe();

const server = createServer((request, response) => {
  json(request).then(
    (item) => response.writeHead(queue.offer(item) === 'accepted' ? 202 : 503).end(),
    () => response.destroy(),
  );
});

const closeServer = () => new Promise((resolve) => server.close(resolve));

async function drainQueue() {
  queue.close();
  await queue.join();
  await new Promise((resolve) => process.stdout.write('', resolve));
}

const ways = {
  async 'rx-drain'() {
    const { drainServer, handleSignals } = await import('rx-drain/node');
    handleSignals(shutdown, { kind: 'service' });
    drainServer(server, shutdown);
  },
  'server.close'() {
    process.once('SIGTERM', () => closeServer().then(drainQueue));
  },
  async terminus() {
    const { createTerminus } = await import('@godaddy/terminus');
    createTerminus(server, { onSignal: drainQueue });
  },
  async 'close-with-grace'() {
    const { default: closeWithGrace } = await import('close-with-grace');
    closeWithGrace(() => closeServer().then(drainQueue));
  },
};

await ways[way]();
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/`));
