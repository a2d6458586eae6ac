import { once } from 'node:events';
import { connect as connectSocket, createServer } from 'node:net';
import { connect, type Target } from '../durable/targets';

const DEFAULT_PORTS = { 'amqp:': 5672, 'redis:': 6379 };

/** A client whose connections run through a relay on loopback, so that a test can break them. */
export async function openLine({ kind, address }: Target) {
  const broker = new URL(address);
  const sockets = new Set();
  let isFrozen = false;
  const relay = createServer({ noDelay: true }, (near) => {
    const port = Number(broker.port || DEFAULT_PORTS[broker.protocol]);
    const far = connectSocket({ host: broker.hostname, port, noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on('data', (data) => isFrozen || to.write(data));
      from.on('close', () => to.end()).on('error', () => {});
    }
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const url = Object.assign(new URL(address), { host: `127.0.0.1:${relay.address().port}` });
  const client = await connect({ kind, address: url.href });
  const drop = () => sockets.forEach((socket) => socket.destroy());
  const cut = () => (relay.close(), drop());
  return {
    client,
    url: url.href,
    /** Resets the connections, and lets the client make new ones. */
    drop,
    cut,
    freeze: () => (isFrozen = true),
    thaw: () => (isFrozen = false),
    async close() {
      if (isFrozen) cut();
      // amqplib never answers a close that begins just before it notices a reset.
      void client.close();
      cut();
    },
  };
}
