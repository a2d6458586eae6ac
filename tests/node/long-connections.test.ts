import { describe, expect, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer } from 'node:http';
import * as http2 from 'node:http2';
import { connect as connectTcp } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls } from 'node:tls';
import { WorkQueue, formatReport } from 'rx-drain';
import { ConnectionsDestroyedError } from 'rx-drain/node';
import { WebSocket, WebSocketServer } from 'ws';
import { clientTls, rawClient, serve, serverTls } from './servers.js';

const destroyed = (count: number) => [
  { kind: 'task', name: 'server', state: 'failed', error: expect.objectContaining({ count }) },
];

describe('WebSocket', () => {
  async function connected(limits?) {
    const server = createServer();
    const sockets = new WebSocketServer({ server });
    const served = await serve(server, { idleMs: 1 }, limits);
    const clients = [1, 2].map(() => new WebSocket(`ws://127.0.0.1:${served.port}`));
    await Promise.all(clients.map((client) => once(client, 'open')));
    const codes = Promise.all(clients.map(async (client) => (await once(client, 'close'))[0]));
    return { ...served, sockets, codes };
  }

  test('a quiet one is not taken for idle: it is told, and waited for', async () => {
    const { shutdown, sockets, codes } = await connected();
    shutdown.on('requests', 'goodbye', async () => {
      await sleep(30);
      for (const socket of sockets.clients) socket.close(1001);
    });
    shutdown.request();
    expect(await codes).toEqual([1001, 1001]);
    expect((await shutdown.done).ok).toBe(true);
  });

  test("at the phase's limit they are destroyed and counted, and the queue still drains", async () => {
    const { shutdown, codes } = await connected({ phaseLimitsMs: { requests: 30 } });
    const queue = new WorkQueue<number>({ capacity: 1, shutdown });
    queue.consume(() => codes).subscribe();
    queue.offer(1);
    shutdown.request();
    const report = await shutdown.done;
    expect(await codes).toEqual([1006, 1006]);
    expect(report).toMatchObject({ outcome: 'drained', ok: false, totals: { completed: 1 } });
    expect(report.problems).toEqual(destroyed(2));
    expect(report.problems[0]?.error).toBeInstanceOf(ConnectionsDestroyedError);
    expect(formatReport(report)).toContain('Destroyed 2 open connections,');
  });
});

describe('server-sent events', () => {
  async function streaming(limits?) {
    const server = createServer({ keepAliveTimeout: 0 });
    const served = await serve(server, { idleMs: 1 }, limits);
    const client = rawClient(served.port);
    client.get();
    const [, response] = await once(server, 'request');
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: hello\n\n');
    await client.hear('hello');
    return { ...served, client, response };
  }

  test('a stream that is told ends whole', async () => {
    const { shutdown, client, response } = await streaming();
    shutdown.phase$('requests').subscribe(() => response.end('data: bye\n\n'));
    shutdown.request();
    expect(await client.closed).toMatch(/data: bye\n\n\r\n0\r\n\r\n$/);
    expect((await shutdown.done).ok).toBe(true);
  });

  test('one that is not is destroyed at the deadline', async () => {
    const { shutdown, client } = await streaming({ graceMs: 30 });
    shutdown.request();
    await client.closed;
    expect(await shutdown.done).toMatchObject({ outcome: 'timed-out', problems: destroyed(1) });
  });
});

describe.each([
  ['http', () => http2.createServer()],
  ['https', () => http2.createSecureServer(serverTls)],
])('HTTP/2 over %s', (scheme, create) => {
  async function inFlight(limits?) {
    const server = create();
    const served = await serve(server, { idleMs: 1 }, limits);
    const connect = () => http2.connect(`${scheme}://127.0.0.1:${served.port}`, clientTls);
    const session = connect().on('error', () => {});
    const request = session.request({ ':path': '/' }).on('error', () => {});
    const [stream] = await once(server, 'stream');
    return { ...served, server, connect, session, request, stream };
  }

  test('sessions get GOAWAY, and a stream in flight finishes', async () => {
    const { shutdown, server, connect, session, request, stream } = await inFlight();
    const idle = connect();
    await once(server, 'session');
    shutdown.request();
    await Promise.all([once(session, 'goaway'), once(idle, 'close')]);
    await sleep(30);
    stream.respond({ ':status': 200 });
    stream.end('whole');
    expect(await text(request)).toBe('whole');
    expect((await shutdown.done).ok).toBe(true);
  });

  test('a client that never hangs up after GOAWAY does not hold the server', async () => {
    const server = create();
    const { shutdown, port } = await serve(server);
    const target = { port, host: '127.0.0.1', allowHalfOpen: true };
    const socket =
      scheme === 'http'
        ? connectTcp(target)
        : connectTls({ ...target, ...clientTls, ALPNProtocols: ['h2'] });
    socket.on('error', () => {}).resume();
    socket.write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0');
    const [session] = await once(server, 'session');
    await once(session, 'remoteSettings');
    shutdown.request();
    const { ok } = await shutdown.done;
    socket.destroy();
    expect(ok).toBe(true);
  });

  test('a stream that never ends is destroyed at the limit, and counted once', async () => {
    const { shutdown, session } = await inFlight({ phaseLimitsMs: { requests: 30 } });
    shutdown.request();
    await new Promise((closed) => session.on('close', closed));
    expect((await shutdown.done).problems).toEqual(destroyed(1));
  });
});
