import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { gate } from '../../durable/helpers';

/** A server for each test, to which an example posts messages that are numbers. */
export function useTarget() {
  const target = {};
  let server;
  beforeEach(async () => {
    const state = Object.assign(target, {
      seen: [],
      handled: [],
      /** A message that `isHeld` gets no answer until this is opened. */
      slow: gate(),
      isHeld: () => false,
      isRefused: () => false,
    });
    server = createServer(async (request, response) => {
      const { seen, handled, slow } = state;
      const body = await text(request).catch(() => '');
      if (body === '') return;
      const number = Number(body);
      seen.push(number);
      if (state.isRefused(number)) return response.writeHead(503).end();
      if (state.isHeld(number)) await slow.opened;
      if (!response.destroyed) handled.push(number);
      response.end();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    state.url = `http://127.0.0.1:${server.address().port}/`;
  });
  afterEach(() => server.close().closeAllConnections());
  return target;
}
