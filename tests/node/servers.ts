import { afterEach } from '@jest/globals';
import { once } from 'node:events';
import { connect, type AddressInfo, type Server, type Socket } from 'node:net';
import { Shutdown, type ShutdownOptions } from 'rx-drain';
import { drainServer, type DrainServerOptions } from 'rx-drain/node';

const shutdowns: Shutdown[] = [];

afterEach(async () => {
  for (const shutdown of shutdowns.splice(0)) {
    shutdown.force();
    await shutdown.done;
  }
});

export async function serve(
  server: Server,
  options?: DrainServerOptions,
  limits?: ShutdownOptions,
) {
  const shutdown = new Shutdown({ graceMs: 20_000, ...limits });
  shutdowns.push(shutdown);
  drainServer(server, shutdown, options);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  /** Requests the shutdown, and resolves once the listener has closed. */
  async function stopListening() {
    shutdown.request();
    while (server.listening) await new Promise(setImmediate);
  }
  return { shutdown, port: (server.address() as AddressInfo).port, stopListening };
}

export const GET = 'GET / HTTP/1.1\r\nHost: test\r\n\r\n';

/** A client that speaks raw HTTP, and keeps all that it hears. */
export function rawClient(target: number | Socket) {
  const socket = typeof target === 'number' ? connect(target, '127.0.0.1') : target;
  let heard = '';
  socket.setEncoding('latin1').on('data', (text) => (heard += text));
  return {
    socket,
    get: () => socket.write(GET),
    async hear(text: string) {
      while (!heard.includes(text)) await once(socket, 'data');
    },
    /** Rejects if the connection is reset. */
    closed: once(socket, 'close').then(() => heard),
  };
}

export { clientTls, serverTls } from './slow-link.js';
