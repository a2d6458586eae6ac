import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown, formatReport } from 'rx-drain';
import { throwing } from '../../marble-tests/helpers';
import { summarize } from '../../src/support/printable';

async function printed(work) {
  const shutdown = new Shutdown();
  await shutdown.spawn('t', work, { critical: false });
  shutdown.request();
  return formatReport(await shutdown.done).split('task t failed: ')[1];
}

async function closedPort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

const coded = (message, code, options?) => Object.assign(new Error(message, options), { code });

describe('an error in a report', () => {
  test('says why a fetch failed', async () => {
    const port = await closedPort();
    expect(await printed(() => fetch(`http://127.0.0.1:${port}`))).toBe(
      `TypeError: fetch failed, caused by Error: connect ECONNREFUSED 127.0.0.1:${port}`,
    );
  });

  test("has each part of a connection's AggregateError", async () => {
    const port = await closedPort();
    const addresses = ['127.0.0.1', '::ffff:127.0.0.1'].map((address, index) => ({
      address,
      family: index ? 6 : 4,
    }));
    const lookup = (_host, _options, found) => process.nextTick(found, null, addresses);
    const work = () => once(connect({ host: 'db', port, lookup, autoSelectFamily: true }), 'ready');
    expect(await printed(work)).toMatch(
      /^AggregateError \(ECONNREFUSED\) \[Error: connect ECONNREFUSED 127.0.0.1:\d+; Error: .*\]$/,
    );
  });

  const circle = new Error('circle');
  circle.cause = new Error('back', { cause: circle });
  const unreadable = Object.defineProperty(new Error('shy'), 'cause', { get: throwing('no') });

  test.each([
    [coded('duplicate key', '23505'), 'Error: duplicate key (23505)'],
    [coded('unavailable', 14), 'Error: unavailable (14)'],
    [new DOMException('late', 'TimeoutError'), 'TimeoutError: late'],
    [new Error('a', { cause: { card: 'secret' } }), 'Error: a, caused by an object'],
    [new Error('a (Error: b)', { cause: new Error('b') }), 'Error: a (Error: b)'],
    [new Error('a', { cause: 'b\n' }), 'Error: a, caused by b\\u000a'],
    [circle, 'Error: circle, caused by Error: back'],
    [unreadable, 'Error: shy'],
    [new AggregateError([...'abcdefg'], 'all'), 'AggregateError: all [a; b; c; d; e; and 2 more]'],
    [Object.assign(new Error('invalid'), { errors: ['secret'] }), 'Error: invalid'],
    [
      coded('x'.repeat(5_000), 'E1', { cause: coded('y', 'E2') }),
      `Error: ${'x'.repeat(290)}... (E1), caused by Error: y (E2)`,
    ],
  ])('%#: keeps its code and causes, and no item', async (error, text) => {
    expect(await printed(throwing(error))).toBe(text);
  });

  test('is bounded, though its causes are not', async () => {
    const endless = () =>
      Object.defineProperty(new Error('again'), 'cause', { get: () => endless() });
    expect((await printed(throwing(endless()))).length).toBeLessThanOrEqual(1_000);
  });

  test('can keep its stack, a frame to a line', () => {
    const lines = summarize(coded('a\nb', 'E1'), { stack: true }).split('\n');
    expect(lines[0]).toBe('Error: a\\u000ab (E1)');
    expect(lines[1]).toMatch(/^ {4}at coded .*errors\.test\.ts/);
    expect(summarize('text', { stack: true })).toBe('text');
  });
});

describe('a task that requestedSignal ends', () => {
  const ways = [
    ["Node's AbortError", (signal) => sleep(60_000, undefined, { signal })],
    ['throwIfAborted', (signal) => once(signal, 'abort').then(() => signal.throwIfAborted())],
  ];

  describe.each(['SIGTERM', undefined])('with the reason %p', (reason) => {
    test.each(ways)('by %s has completed, in a child too', async (_, wait) => {
      const shutdown = new Shutdown();
      const outcomes = [shutdown, shutdown.child('child')].map((owner) =>
        owner.spawn('poll', () => wait(shutdown.requestedSignal)),
      );
      shutdown.request(reason);
      expect(await shutdown.done).toMatchObject({ ok: true, problems: [] });
      for (const outcome of outcomes) expect((await outcome).status).toBe('completed');
    });
  });

  test.each(ways)("but %s of another signal is the task's failure", async (_, wait) => {
    const shutdown = new Shutdown();
    const other = new AbortController();
    shutdown.requestedSignal.addEventListener('abort', () => other.abort());
    shutdown.spawn('poll', () => wait(other.signal));
    shutdown.request();
    expect((await shutdown.done).problems).toMatchObject([{ state: 'failed' }]);
  });

  test('but a task that requests with its own error has still failed', async () => {
    const shutdown = new Shutdown();
    shutdown.spawn('poll', async () => {
      const error = new Error('boom');
      await sleep(1, undefined, { signal: shutdown.requestedSignal });
      shutdown.request(error);
      throw error;
    });
    expect((await shutdown.done).ok).toBe(false);
  });

  test('but a hook that it ends has not done its work', async () => {
    const shutdown = new Shutdown();
    shutdown.defer('flush', () => sleep(1, undefined, { signal: shutdown.requestedSignal }));
    shutdown.request();
    expect((await shutdown.done).ok).toBe(false);
  });
});
