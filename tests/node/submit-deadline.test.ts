import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect, createServer as createHttp2Server } from 'node:http2';
import { first, firstValueFrom, noop } from 'rxjs';
import { WorkQueue } from 'rx-drain';
import { forever } from '../../marble-tests/helpers';
import { rawClient, serve } from './servers';
import { useStillClock } from '../engine/still-clock.js';

useStillClock();

/** Each request awaits its item. One runs and never ends, one is queued, and one waits for room. */
async function stuckService(create, limits) {
  const server = create(async (_request, response) => {
    try {
      response.end(await queue.submit('order'));
    } catch (error) {
      response.writeHead(503).end(error.code);
    }
  });
  const { shutdown, port } = await serve(server, {}, { cleanupMs: 200, ...limits });
  const queue = new WorkQueue({ capacity: 1, shutdown, onAbandon: noop });
  queue.consume(forever).subscribe({ error: noop });
  const full = firstValueFrom(queue.stats$.pipe(first(({ waiting }) => waiting === 1)));
  return { shutdown, port, full };
}

describe.each([
  ['the deadline', 'request', 'DRAIN_TIMEOUT'],
  ['a forced stop', 'force', 'DRAIN_ABORTED'],
])('at %s, each client of a pending submit receives its 503', (_, stop, code) => {
  const expected = [`503 ${code}`, `503 ${code}`, '503 QUEUE_CLOSED'];

  test('over HTTP/1.1', async () => {
    const { shutdown, port, full } = await stuckService(createServer, { graceMs: 30 });
    const clients = [1, 2, 3].map(() => rawClient(port));
    for (const client of clients) client.get();
    await full;
    shutdown[stop]();
    const heard = await Promise.all(clients.map(({ closed }) => closed));
    const whole = /^HTTP\/1.1 (\d+) .*\r\n(\w+)\r\n0\r\n\r\n$/s;
    expect(heard.map((text) => text.replace(whole, '$1 $2')).sort()).toEqual(expected.sort());
    expect((await shutdown.done).totals).toMatchObject({ accepted: 2, abandoned: 2 });
  });

  test('over HTTP/2', async () => {
    const { shutdown, port, full } = await stuckService(createHttp2Server, { graceMs: 30 });
    const session = connect(`http://127.0.0.1:${port}`).on('error', noop);
    const answers = [1, 2, 3].map(async () => {
      const stream = session.request().end();
      let text = '';
      stream.on('response', (headers) => (text += `${headers[':status']} `));
      stream.on('data', (chunk) => (text += chunk));
      await once(stream, 'close');
      return text;
    });
    await full;
    shutdown[stop]();
    expect((await Promise.all(answers)).sort()).toEqual(expected.sort());
  });
});
