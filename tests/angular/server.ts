import { once } from 'node:events';
import { createServer, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';

export interface Received {
  path: string;
  body: string;
  response: ServerResponse;
}

/** A real server, whose requests each test answers by hand. */
export function useServer() {
  let server: Server;
  let received: Received[];
  let taken: number;
  // A new one for each test, so that no connection or late request carries over.
  beforeEach(() => {
    const own: Received[] = (received = []);
    taken = 0;
    server = createServer((request, response) => {
      const note = (body: string) => own.push({ path: request.url!, body, response });
      text(request).then(note, () => {});
    });
    return once(server.listen(0, '127.0.0.1'), 'listening');
  });
  afterEach(() => server.close().closeAllConnections());

  /** The oldest request that the test has not taken yet. */
  const next = async () => {
    await until(() => received.length > taken);
    return received[taken++]!;
  };
  return {
    get received() {
      return received;
    },
    next,
    holds: (count: number) => until(() => received.length >= count),
    origin: () => `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async answer(status = 200) {
      const request = await next();
      request.response.writeHead(status).end();
      return request;
    },
  };
}

export async function until(condition: () => unknown) {
  for (const end = Date.now() + 30_000; !condition(); await setTimeout(5)) {
    if (Date.now() > end) throw new Error(`Still waiting for ${condition}`);
  }
}
