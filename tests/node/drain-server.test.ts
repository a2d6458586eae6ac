import { describe, expect, test } from '@jest/globals';
import { hasSubscribers } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { createSecureServer } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls } from 'node:tls';
import express from 'express';
import { Shutdown, WorkQueue } from 'rx-drain';
import { drainServer } from 'rx-drain/node';
import { clientTls, rawClient, serve, serverTls } from './servers.js';

const hello: RequestListener = (_, response) => response.end('hello');
const overTls = (port: number) => rawClient(connectTls(port, '127.0.0.1', clientTls));

describe.each([
  ['http', (listener?) => createServer(listener), rawClient],
  ['https', (listener?) => createHttpsServer(serverTls, listener), overTls],
  [
    'HTTP/1 on http2',
    (listener?) => createSecureServer({ ...serverTls, allowHTTP1: true }, listener),
    overTls,
  ],
])('%s', (_, create, connect) => {
  test('a request in flight outlasts the idle grace, and can still enqueue', async () => {
    const server = create();
    const { shutdown, port, stopListening } = await serve(server, { idleMs: 1 });
    const queue = new WorkQueue<string>({ capacity: 1, shutdown });
    queue.consume(() => {}).subscribe();
    const client = connect(port);
    client.get();
    const [, response] = await once(server, 'request');
    await stopListening();
    await sleep(30);
    response.end(queue.offer('late'));
    expect(await client.closed).toMatch(/Connection: close[^]*accepted$/);
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { completed: 1 } });
  });

  test('a request on an idle connection is answered during the idle grace', async () => {
    const { shutdown, port, stopListening } = await serve(create(hello), { idleMs: 15_000 });
    const client = connect(port);
    client.get();
    await client.hear('hello');
    await stopListening();
    client.get();
    expect(await client.closed).toMatch(/keep-alive[^]*hello[^]*Connection: close[^]*hello$/);
    expect((await shutdown.done).ok).toBe(true);
  });

  test('connections that stay idle, or never spoke, are closed after it', async () => {
    const server = Object.assign(create(hello), { keepAliveTimeout: 0 });
    const { shutdown, port } = await serve(server, { idleMs: 20 });
    const [silent, preconnected, used] = [rawClient(port), connect(port), connect(port)];
    used.get();
    await used.hear('hello');
    shutdown.request();
    await Promise.all([silent.closed, preconnected.closed, used.closed]);
    expect((await shutdown.done).ok).toBe(true);
  });

  test('a response that is ended but not flushed is not cut short', async () => {
    const server = Object.assign(create(), { keepAliveTimeout: 0 });
    const { shutdown, port, stopListening } = await serve(server, { idleMs: 1 });
    const client = connect(port);
    client.socket.pause();
    client.get();
    const [, response] = await once(server, 'request');
    response.end(Buffer.alloc(16_000_000, 'x'));
    await stopListening();
    await sleep(30);
    client.socket.resume();
    expect((await client.closed).split('\r\n\r\n')[1]?.length).toBe(16_000_000);
    expect((await shutdown.done).ok).toBe(true);
  });
});

test.each([
  ['setHeader', (response) => response.setHeader('Connection', 'keep-alive')],
  ['writeHead', (response) => response.writeHead(200, { connection: 'Keep-Alive' })],
  ['a raw list', (response) => response.writeHead(200, ['Connection', 'keep-alive'])],
])('a keep-alive that a proxy copies through %s does not keep a busy client', async (_, copy) => {
  const server = createServer();
  const { port, stopListening } = await serve(server, { idleMs: 1 });
  const client = rawClient(port);
  client.get();
  const [, response] = await once(server, 'request');
  await stopListening();
  copy(response).end();
  expect((await client.closed).match(/(?<=^connection: ).*/gim)).toEqual(['close']);
});

test('a raw list of headers keeps its repeated names during the drain', async () => {
  const server = createServer();
  const { port, stopListening } = await serve(server);
  const client = rawClient(port);
  client.get();
  const [, response] = await once(server, 'request');
  await stopListening();
  response.writeHead(200, ['Set-Cookie', 'a=1', 'Set-Cookie', 'b=2']).end();
  expect((await client.closed).match(/(?<=Set-Cookie: ).*/g)).toEqual(['a=1', 'b=2']);
});

test('half a request is not idle', async () => {
  const { port, stopListening } = await serve(createServer(hello), { idleMs: 1 });
  const client = rawClient(port);
  await new Promise((sent) => client.socket.write('GET / HTTP/1.1\r\n', sent));
  await stopListening();
  await sleep(30);
  client.socket.write('Host: test\r\n\r\n');
  expect(await client.closed).toMatch(/hello$/);
});

test('a connection is idle once a body that was answered early has arrived', async () => {
  const server = createServer({ keepAliveTimeout: 0 }, hello);
  const { shutdown, port, stopListening } = await serve(server, { idleMs: 1 });
  const client = rawClient(port);
  client.socket.write('POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\n\r\n');
  await client.hear('hello');
  await stopListening();
  client.socket.write('body');
  expect((await shutdown.done).ok).toBe(true);
});

test('pipelined requests are all answered', async () => {
  const responses = [];
  const server = createServer((_, response) => responses.push(response));
  const { port, stopListening } = await serve(server);
  const client = rawClient(port);
  client.get();
  client.get();
  while (responses.length < 2) await once(server, 'request');
  await stopListening();
  responses.forEach((response, index) => response.end(`answer ${index}`));
  expect(await client.closed).toMatch(/answer 0[^]*Connection: close[^]*answer 1$/);
});

test('connections in the accept backlog are let in before the listener closes', async () => {
  const { shutdown, port } = await serve(createServer(hello));
  const clients = [1, 2, 3].map(() => rawClient(port));
  clients.forEach((client) => client.get());
  await new Promise(process.nextTick);
  shutdown.request();
  for (const client of clients) expect(await client.closed).toMatch(/hello$/);
});

test('with no connection it adds no wait, closes once, and leaves nothing', async () => {
  const server = createServer();
  let closes = 0;
  const { shutdown } = await serve(
    server.on('close', () => closes++),
    { idleMs: 60_000 },
  );
  shutdown.request();
  expect((await shutdown.done).ok).toBe(true);
  await sleep(5);
  expect(closes).toBe(1);
  expect(hasSubscribers('http.server.request.start')).toBe(false);
  expect(Object.hasOwn(server, 'closeIdleConnections')).toBe(false);
});

test('during delayMs the server goes on as usual, and a force ends that wait', async () => {
  const server = createServer(hello);
  const { shutdown, port } = await serve(server, { delayMs: 15_000 });
  shutdown.request();
  await sleep(30);
  const client = rawClient(port);
  client.get();
  await client.hear('keep-alive');
  expect(shutdown.snapshot().phase).toBe('traffic');
  shutdown.force();
  await client.closed;
  expect(server.listening).toBe(false);
});

test('after delayMs the server stops', async () => {
  const { shutdown } = await serve(createServer(), { delayMs: 50 });
  shutdown.request();
  const { ok, phases } = await shutdown.done;
  expect(phases[0]?.durationMs).toBeGreaterThanOrEqual(49);
  expect(ok).toBe(true);
});

test('a server that listens only after the shutdown is closed again', async () => {
  const shutdown = new Shutdown();
  const server = createServer();
  drainServer(server, shutdown);
  shutdown.request();
  expect((await shutdown.done).ok).toBe(true);
  await once(server.listen(0, '127.0.0.1'), 'close');
  expect(server.listening).toBe(false);
});

test('a server that its owner closes is forgotten, until it listens again', async () => {
  const server = createServer();
  const { shutdown } = await serve(server, { name: 'api' });
  await once(server.close(), 'close');
  expect(shutdown.snapshot().open).toEqual([]);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  expect(shutdown.snapshot().open).toEqual([{ kind: 'task', name: 'api', phase: 'requests' }]);
});

test('bad input is refused', () => {
  const shutdown = new Shutdown();
  expect(() => drainServer(express() as never, shutdown)).toThrow("Express's app.listen()");
  expect(() => drainServer(createServer(), {} as never)).toThrow('shutdown must be a Shutdown');
  expect(() => drainServer(createServer(), shutdown, { delay: 1 } as never)).toThrow(
    'Did you mean delayMs?',
  );
  expect(() => drainServer(createServer(), shutdown, { idleMs: -1 })).toThrow('idleMs must be');
  expect(() => drainServer(createServer(), shutdown, { delayMs: NaN })).toThrow('delayMs must be');
  expect(() => drainServer(createServer(), shutdown, { delayMs: 8_000 })).toThrow(
    'delayMs must be less than graceMs, 8000, of which it is a part; got 8000.',
  );
});
