import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { scratchFolder, start } from '../node/process';

const COUNT = 80;
const POISON = 3;
const LIMITED = [10, 20];
/** More requests than the items that the client holds have attempts to spare. */
const OUTAGE = 90;

/** An API that limits two items once, later drops every connection for a while, and hates one item. */
async function setUp() {
  const events = new EventEmitter();
  const stored = new Set<number>();
  const limitedAt = new Map<number, number>();
  const waits = [];
  let dropped = 0;
  const server = createServer((request, response) => {
    const id = Number(request.headers['idempotency-key']);
    if (limitedAt.has(id)) waits.push(performance.now() - limitedAt.get(id));
    if (stored.size >= 40 && dropped < OUTAGE) {
      if (++dropped === 10) events.emit('the outage');
      return void request.socket.destroy();
    }
    if (id === POISON) return void response.writeHead(500).end();
    if (LIMITED.includes(id) && !limitedAt.has(id)) {
      limitedAt.set(id, performance.now());
      events.emit('a 429');
      return void response.writeHead(429, { 'retry-after': '1' }).end();
    }
    stored.add(id);
    if (stored.size === 1) events.emit('the first request');
    if (stored.size === 50) events.emit('the recovery');
    response.end();
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/items`;
  const journal = join(scratchFolder(), 'journal.txt');
  const flags = ['--count', `${COUNT}`, '--open-ms', '10', '--grace-ms', '100'];
  const run = () => start('examples/api-client.ts', [url, journal, ...flags]);

  function expectAllDone() {
    server.close();
    const ids = Array.from({ length: COUNT }, (_, index) => index + 1);
    const fates = ids.map((id) => `${id} ${id === POISON ? 'buried' : 'sent'}`);
    expect(readFileSync(journal, 'utf8').trim().split('\n').sort()).toEqual(fates.sort());
    expect([stored.size, dropped]).toEqual([COUNT - 1, OUTAGE]);
  }
  return { events, waits, run, expectAllDone };
}

test('the client obeys Retry-After, sits out the outage, and buries only the poison item', async () => {
  const { waits, run, expectAllDone } = await setUp();
  expect(await run().ended).toMatchObject({ code: 0, stderr: '' });
  expectAllDone();
  expect(waits.length).toBeGreaterThanOrEqual(LIMITED.length);
  expect(Math.min(...waits)).toBeGreaterThan(990);
});

test.each(['the first request', 'a 429', 'the outage', 'the recovery'])(
  'SIGTERM at %s loses nothing',
  async (moment) => {
    const { events, run, expectAllDone } = await setUp();
    const first = run();
    await once(events, moment);
    expect((await first.stop()).signal).toBeNull();
    expect((await run().ended).code).toBe(0);
    expectAllDone();
  },
);
