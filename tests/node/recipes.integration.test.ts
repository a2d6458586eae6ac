// Runs the very code that the docs show.
import { describe, expect, jest, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer, get } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Shutdown } from 'rx-drain';
import { WebSocket } from 'ws';
import { createApp } from '../../examples/fastify-websocket.js';
import { functionOf } from '../package/blocks.js';
import { serve } from './servers.js';

describe('an export', () => {
  const ROWS = 3_000;
  const sendRows = functionOf('docs/recipes.md', 'sendRows');

  /** Resolves once the response has begun. Its client has read nothing yet. */
  async function exporting({ limits = {}, failsAt = -1 } = {}) {
    let onClosed;
    const cursor = { read: 0, closed: new Promise((resolve) => (onClosed = resolve)) };
    async function* rows() {
      try {
        for (; cursor.read < ROWS; cursor.read++) {
          if (cursor.read === failsAt) throw new Error('the database left');
          yield { id: cursor.read, padding: 'x'.repeat(10_000) };
        }
      } finally {
        onClosed();
      }
    }
    const server = createServer((_, response) => sendRows(rows(), response));
    const served = await serve(server, { idleMs: 20 }, limits);
    const [response] = await once(get({ host: '127.0.0.1', port: served.port }), 'response');
    return { ...served, response, cursor };
  }

  test('that is under way at the stop arrives whole', async () => {
    const { shutdown, stopListening, response, cursor } = await exporting();
    await stopListening();
    expect(cursor.read).toBeLessThan(ROWS);
    const lines = (await text(response)).trimEnd().split('\n');
    expect(lines.map((line) => JSON.parse(line).id)).toEqual([...Array(ROWS).keys()]);
    expect((await shutdown.done).ok).toBe(true);
  });

  test('that runs out of time fails at its client, and is reported', async () => {
    const limits = { phaseLimitsMs: { requests: 30 } };
    const { shutdown, response, cursor } = await exporting({ limits });
    shutdown.request();
    expect(await shutdown.done).toMatchObject({
      ok: false,
      problems: [{ error: { code: 'CONNECTIONS_DESTROYED', count: 1 } }],
    });
    await expect(text(response)).rejects.toThrow('aborted');
    await cursor.closed;
  });

  test('whose source fails, fails at its client', async () => {
    const logged = jest.spyOn(console, 'error').mockImplementation(() => {});
    const { response } = await exporting({ failsAt: 100 });
    await expect(text(response)).rejects.toThrow('aborted');
    expect(logged.mock.calls).toEqual([[new Error('the database left')]]);
    logged.mockRestore();
  });

  test('whose client hangs up stops reading, and does not spoil the report', async () => {
    const { shutdown, response, cursor } = await exporting();
    response.destroy();
    await cursor.closed;
    expect(cursor.read).toBeLessThan(ROWS);
    shutdown.request();
    expect((await shutdown.done).ok).toBe(true);
  });
});

describe("Fastify's WebSocket plugin", () => {
  async function connecting(onRequest = async (_: Shutdown) => {}) {
    const shutdown = new Shutdown({ graceMs: 10_000 });
    const app = await createApp(shutdown);
    app.addHook('onRequest', () => onRequest(shutdown));
    await app.listen({ host: '127.0.0.1', port: 0 });
    const { port } = app.server.address() as AddressInfo;
    const client = new WebSocket(`ws://127.0.0.1:${port}/echo`);
    return { shutdown, client, code: once(client, 'close').then(([code]) => code) };
  }

  test('an open socket is told 1001, and the server drains', async () => {
    const { shutdown, client, code } = await connecting();
    await once(client, 'open');
    client.send('hello');
    expect(String((await once(client, 'message'))[0])).toBe('hello');
    shutdown.request();
    expect(await code).toBe(1001);
    expect(await shutdown.done).toMatchObject({ outcome: 'drained', ok: true });
  });

  test('so is one whose handshake ends during the drain', async () => {
    const { shutdown, code } = await connecting(async (shutdown) => shutdown.request());
    expect(await code).toBe(1001);
    expect(await shutdown.done).toMatchObject({ outcome: 'drained', ok: true });
  });
});
