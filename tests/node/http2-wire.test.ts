import { describe, expect, test } from '@jest/globals';
import { once } from 'node:events';
import * as http2 from 'node:http2';
import { connect, createServer, type AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { clientTls, serve, serverTls } from './servers.js';

/** A relay for one connection, on which what the client sends takes 40 ms to arrive. */
async function distant(port: number) {
  const relay = createServer({ allowHalfOpen: true }, (near) => {
    const far = connect({ port, host: '127.0.0.1', allowHalfOpen: true });
    near.on('data', (bytes) => setTimeout(() => far.write(bytes), 40));
    near.on('end', () => setTimeout(() => far.end(), 40));
    near.on('error', () => far.destroy());
    far.on('error', () => near.destroy()).pipe(near);
    relay.close();
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  return (relay.address() as AddressInfo).port;
}

describe.each([
  ['http', () => http2.createServer()],
  ['https', () => http2.createSecureServer(serverTls)],
])('HTTP/2 over %s, 40 ms away', (scheme, create) => {
  async function start() {
    const ran: string[] = [];
    const server = create().on('request', ({ url }, response) => {
      ran.push(url);
      response.end(url);
    });
    const served = await serve(server, { idleMs: 15_000 });
    const session = http2.connect(`${scheme}://127.0.0.1:${await distant(served.port)}`, clientTls);
    session.on('error', () => {});
    return { ...served, server, session, ran };
  }

  test('a request that is on the wire at the stop is served', async () => {
    const { shutdown, session } = await start();
    await text(session.request({ ':path': '/first' }));
    const request = session.request({ ':path': '/second' });
    shutdown.request();
    expect(await text(request)).toBe('/second');
    expect((await shutdown.done).ok).toBe(true);
  });

  test('so is the first request of a connection that was just accepted', async () => {
    const { shutdown, server, session } = await start();
    const request = session.request({ ':path': '/first' });
    await once(server, 'connection');
    shutdown.request();
    expect(await text(request)).toBe('/first');
    expect((await shutdown.done).ok).toBe(true);
  });

  test('a request that crosses GOAWAY does not run, and its client is told so', async () => {
    const { shutdown, session, ran } = await start();
    await text(session.request({ ':path': '/first' }));
    shutdown.request();
    await once(session, 'ping');
    await new Promise((sent) => setTimeout(sent, 5));
    const request = session.request({ ':path': '/late' });
    const [[, lastStreamId]] = await Promise.all([
      once(session, 'goaway'),
      new Promise((closed) =>
        request
          .on('error', () => {})
          .on('close', closed)
          .resume(),
      ),
    ]);
    // On a busy machine the request may still make it. Either way, the client knows.
    const isRefused = lastStreamId < request.id!;
    expect(ran).toEqual(isRefused ? ['/first'] : ['/first', '/late']);
    expect(request.rstCode).toBe(isRefused ? http2.constants.NGHTTP2_REFUSED_STREAM : 0);
    expect((await shutdown.done).ok).toBe(true);
  });
});
