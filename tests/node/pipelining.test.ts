import { describe, expect, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createSecureServer } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { connect as connectTcp } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect as connectTls } from 'node:tls';
import { GET, clientTls, rawClient, serve, serverTls } from './servers.js';

const overTcp = (port, options?) => rawClient(connectTcp({ port, host: '127.0.0.1', ...options }));
const overTls = (port, options?) =>
  rawClient(connectTls({ port, host: '127.0.0.1', ...clientTls, ...options }));
const answersIn = (text: string) => text.match(/answer \d+/g) ?? [];
const connectionHeadersIn = (text: string) => text.match(/(?<=^connection: ).*/gim);
const [HALF, REST] = [GET.slice(0, 20), GET.slice(20)];

describe.each([
  ['http', () => createServer(), overTcp],
  ['https', () => createHttpsServer(serverTls), overTls],
  ['HTTP/1 on http2', () => createSecureServer({ ...serverTls, allowHTTP1: true }), overTls],
])('%s', (_, create, connect) => {
  /** A server whose handler only notes its requests, unless it is given `handle`. */
  async function start(idleMs: number, handle?) {
    const server = Object.assign(create(), { keepAliveTimeout: 0 });
    const responses = [];
    const answer = (index: number) => responses[index].end(`answer ${index}`);
    server.on('request', (_, response) => {
      responses.push(response);
      handle?.(() => answer(responses.indexOf(response)), response);
    });
    async function ran(count: number) {
      while (responses.length < count) await once(server, 'request');
    }
    const served = await serve(server, { idleMs }, { graceMs: 10_000 });
    return { ...served, server, responses, answer, ran };
  }

  test('requests that are pipelined during the drain are all answered', async () => {
    const { shutdown, port, stopListening, answer, ran } = await start(15_000);
    const client = connect(port);
    client.get();
    await ran(1);
    await stopListening();
    client.socket.write(GET.repeat(4));
    await ran(5);
    for (const index of [3, 0, 4, 2, 1]) answer(index);
    const heard = await client.closed;
    expect(answersIn(heard)).toEqual([0, 1, 2, 3, 4].map((index) => `answer ${index}`));
    expect(connectionHeadersIn(heard)).toEqual([...Array(4).fill('keep-alive'), 'close']);
    expect((await shutdown.done).ok).toBe(true);
  });

  test.each([
    ['request', GET],
    ['checkContinue', 'PUT / HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n\r\n'],
    ['checkExpectation', 'PUT / HTTP/1.1\r\nHost: test\r\nExpect: more\r\n\r\n'],
    ['upgrade', 'GET / HTTP/1.1\r\nHost: test\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n'],
  ])("no '%s' listener runs behind a response that said close", async (event, late) => {
    const { shutdown, server, port, stopListening, responses, answer, ran } = await start(15_000);
    const client = connect(port);
    client.get();
    await ran(1);
    let runs = 0;
    server.on(event, () => runs++);
    await stopListening();
    const { socket } = responses[0];
    responses[0].flushHeaders();
    const { bytesRead } = socket;
    client.socket.write(late);
    while (socket.bytesRead === bytesRead) await sleep(1);
    answer(0);
    const heard = await client.closed;
    expect([runs, answersIn(heard), connectionHeadersIn(heard)]).toEqual([
      0,
      ['answer 0'],
      ['close'],
    ]);
    expect((await shutdown.done).ok).toBe(true);
    expect(Object.hasOwn(server, 'emit')).toBe(false);
  });

  test('a client that always has another request under way cannot hold the drain', async () => {
    let answerPrevious;
    const { shutdown, port, responses, ran } = await start(20, (answer, response) => {
      // Each is answered only once the next has begun or, if none does, a while later.
      const timer = setTimeout(answer, 200);
      answerPrevious?.();
      answerPrevious = () => response.writableEnded || (clearTimeout(timer), answer());
      client.get();
    });
    const client = connect(port);
    client.get();
    await ran(5);
    shutdown.request();
    expect(answersIn(await client.closed)).toHaveLength(responses.length);
    expect((await shutdown.done).ok).toBe(true);
  });

  test('a request that crosses the last response does not reset it', async () => {
    const { shutdown, port, stopListening, responses, ran } = await start(15_000);
    const client = connect(port);
    client.socket.pause();
    client.get();
    await ran(1);
    await stopListening();
    // More than the client's kernel takes, and less than the server's.
    await once(responses[0].end(Buffer.alloc(500_000, 'x')), 'finish');
    await sleep(30);
    client.get();
    await sleep(30);
    client.socket.resume();
    expect((await client.closed).split('\r\n\r\n')[1]?.length).toBe(500_000);
    expect(responses).toHaveLength(1);
    expect((await shutdown.done).ok).toBe(true);
  });

  test('a client that never hangs up after the last response does not hold the drain', async () => {
    const { shutdown, port, stopListening, answer, ran } = await start(20);
    const client = connect(port, { allowHalfOpen: true });
    client.get();
    await ran(1);
    await stopListening();
    await sleep(40);
    answer(0);
    expect((await shutdown.done).ok).toBe(true);
    await client.hear('answer 0');
    client.socket.destroy();
  });

  test.each([
    ['after a request', true],
    ['on a new connection', false],
  ])('a stray CRLF %s leaves the connection idle', async (_, isUsed) => {
    const { shutdown, server, port } = await start(20, (answer) => answer());
    const client = connect(port);
    const [socket] = await once(server, connect === overTls ? 'secureConnection' : 'connection');
    if (isUsed) {
      client.get();
      await client.hear('answer 0');
    }
    const { bytesRead } = socket;
    client.socket.write('\r\n');
    while (socket.bytesRead === bytesRead) await sleep(1);
    shutdown.request();
    expect((await shutdown.done).ok).toBe(true);
  });

  test.each(['before', 'during'])(
    'half a request is waited for, behind a whole one that is answered %s the drain',
    async (when) => {
      const { shutdown, port, stopListening, answer, ran } = await start(1);
      const client = connect(port);
      client.socket.write(GET + HALF);
      await ran(1);
      if (when === 'during') await stopListening();
      answer(0);
      await client.hear('answer 0');
      await stopListening();
      await sleep(30);
      client.socket.write(REST);
      await Promise.race([ran(2).then(() => answer(1)), client.closed]);
      expect(answersIn(await client.closed)).toEqual(['answer 0', 'answer 1']);
      expect((await shutdown.done).ok).toBe(true);
    },
  );
});
