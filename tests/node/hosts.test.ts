import dns from 'node:dns';
import { once } from 'node:events';
import * as http from 'node:http';
import * as http2 from 'node:http2';
import { connect, createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import fastify from 'fastify';
import { Shutdown, WorkQueue } from 'rx-drain';
import { drainServer } from 'rx-drain/node';
import { GET, rawClient, serve } from './servers.js';

const quiet = { info() {}, warn() {} };

test("a server that gets its sockets by emit('connection') is drained", async () => {
  const [shutdown, server] = [new Shutdown(), http.createServer()];
  drainServer(server, shutdown, { idleMs: 10 });
  const primary = createServer((socket) => server.emit('connection', socket));
  await once(primary.listen(0, '127.0.0.1'), 'listening');
  const client = rawClient((primary.address() as AddressInfo).port);
  client.get();
  const [, response] = await once(server, 'request');
  shutdown.request();
  await sleep(50);
  expect(shutdown.snapshot().phase).toBe('requests');
  response.end('answer');
  expect(await client.closed).toMatch(/Connection: close[^]*answer/);
  expect((await shutdown.done).ok).toBe(true);
  primary.close();
});

test.each([
  ['past the keep-alive timeout', GET],
  ['on a connection that ends with it', 'GET / HTTP/1.0\r\n\r\n'],
])('an answer that only the kernel has is waited for, or reported: %s', async (_, request) => {
  const server = http.createServer((_, response) => response.flushHeaders());
  // Node adds up to a second.
  server.keepAliveTimeout = 300;
  const limits = { graceMs: 2_000, logger: quiet };
  const { shutdown, port, stopListening } = await serve(server, { idleMs: 10 }, limits);
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.pause().write(request);
  const [, response] = await once(server, 'request');
  await stopListening();
  response.end(Buffer.alloc(1e6));
  const { problems } = await shutdown.done;
  socket.destroy();
  expect(problems).toMatchObject([{ error: { count: 1 } }]);
});

test('an answer is not judged by what the kernel held before it was written', async () => {
  const server = http.createServer();
  const { shutdown, port } = await serve(server, { idleMs: 1 }, { graceMs: 1_000, logger: quiet });
  connect(port, '127.0.0.1');
  const [idle] = await once(server, 'connection');
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.pause().write(GET);
  const [, response] = await once(server, 'request');
  idle.on('close', () => response.end(Buffer.alloc(1e6)));
  shutdown.request();
  const { problems } = await shutdown.done;
  socket.destroy();
  expect(problems).toMatchObject([{ error: { count: 1 } }]);
});

test('a connection is idle once the body that its handler threw on has arrived', async () => {
  const server = http.createServer(async (request, response) => {
    try {
      for await (const chunk of request) JSON.parse(chunk);
    } catch {
      response.writeHead(400).end('refused');
    }
  });
  server.keepAliveTimeout = 60_000;
  const { shutdown, port } = await serve(server, { idleMs: 10 });
  const client = rawClient(port);
  client.socket.write('POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 6\r\n\r\nabc');
  await client.hear('refused');
  client.socket.write('def');
  shutdown.request();
  expect((await shutdown.done).ok).toBe(true);
});

test('keep-alive in a list of pairs becomes close', async () => {
  const server = http.createServer();
  const { shutdown, port, stopListening } = await serve(server);
  const client = rawClient(port);
  client.get();
  const [, response] = await once(server, 'request');
  await stopListening();
  response.writeHead(200, [['Connection', 'keep-alive']]).end();
  expect(await client.closed).toMatch(/Connection: close/);
  expect((await shutdown.done).ok).toBe(true);
});

describe.each(['HTTP/1', 'HTTP/2'])('a handler whose client has hung up, over %s', (protocol) => {
  async function hangUp(graceMs) {
    const server = (protocol === 'HTTP/1' ? http : http2).createServer();
    const { shutdown, port } = await serve(server, {}, { graceMs, logger: quiet });
    const url = `http://127.0.0.1:${port}`;
    const client = protocol === 'HTTP/1' ? http.get(url) : http2.connect(url);
    if (protocol === 'HTTP/2') client.request().on('error', () => {});
    const [, response] = await once(server, 'request');
    client.on('error', () => {}).destroy();
    await once(response, 'close');
    return { shutdown, response };
  }

  test('is waited for, and can still enqueue', async () => {
    const { shutdown, response } = await hangUp(20_000);
    const queue = new WorkQueue({ shutdown });
    queue.consume(() => {}).subscribe();
    shutdown.request();
    await sleep(100);
    expect(queue.offer('order')).toBe('accepted');
    response.end();
    const report = await shutdown.done;
    expect([report.ok, report.warnings]).toEqual([true, undefined]);
  });

  test('does not keep the process alive', async () => {
    const started = jest.spyOn(globalThis, 'setTimeout');
    await hangUp(20_000);
    const at = started.mock.calls.findIndex(([, delayMs]) => delayMs === 10_000);
    const timer = started.mock.results[at].value;
    started.mockRestore();
    expect(timer.hasRef()).toBe(false);
  });

  test('is reported if it never answers, and leaves the queues their time', async () => {
    const { shutdown } = await hangUp(2_000);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({
      ok: true,
      warnings: [{ code: 'UNANSWERED_REQUEST' }],
    });
  });
});

test("Fastify's second server for localhost is drained", async () => {
  // Not every machine has two addresses for localhost.
  const { lookup } = dns;
  const both = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
  const spy = jest.spyOn(dns, 'lookup').mockImplementation((host, options, done = options) => {
    if (host !== 'localhost') lookup(host, options, done);
    else if (options.all) done(null, both);
    else done(null, '127.0.0.1', 4);
  });
  const [app, shutdown] = [fastify(), new Shutdown()];
  const asked = new Promise((heard) => app.get('/', () => new Promise(heard)));
  drainServer(app.server, shutdown, { idleMs: 10 });
  shutdown.defer('fastify', () => app.close());
  await app.listen({ port: 0 });
  spy.mockRestore();
  const client = rawClient(connect(app.addresses()[0].port, '127.0.0.2'));
  client.get();
  const answer = await asked;
  shutdown.request();
  await sleep(100);
  expect(shutdown.snapshot().phase).toBe('requests');
  answer('answer');
  expect(await client.closed).toMatch(/Connection: close[^]*answer/i);
  expect((await shutdown.done).ok).toBe(true);
});

test('an HTTP/2 client that reads no more after a large answer leaves the queues their time', async () => {
  const server = http2.createServer((_, response) => response.end(Buffer.alloc(1e6)));
  const { shutdown, port } = await serve(server, { idleMs: 10 }, { graceMs: 3_000, logger: quiet });
  // As in a pool that looks at a connection only when it has a request for it.
  const far = connect(port, '127.0.0.1').on('error', () => {});
  const relay = createServer((near) =>
    near
      .on('error', () => {})
      .pipe(far)
      .pipe(near),
  );
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const client = http2.connect(`http://127.0.0.1:${(relay.address() as AddressInfo).port}`);
  await once(client.request().resume(), 'end');
  far.unpipe().pause();
  shutdown.request();
  const report = await shutdown.done;
  for (const each of [client, far]) each.destroy();
  relay.close();
  expect(report).toMatchObject({ ok: true, warnings: [{ code: 'UNANSWERED_REQUEST' }] });
});

test('a server that does not listen needs no timer to stop', async () => {
  jest.useFakeTimers({ doNotFake: ['setImmediate'] });
  const shutdown = new Shutdown();
  drainServer(http.createServer(), shutdown);
  shutdown.request();
  await new Promise(setImmediate);
  jest.useRealTimers();
  expect(shutdown.state).toBe('stopped');
});
