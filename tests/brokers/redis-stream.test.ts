import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { gate, range, sorted, until } from '../durable/helpers';
import { start } from '../node/process';
import { startRedis } from './servers';

const POISON = 10;
const SLOW = 30;
const COUNT = 200;
const from = (first, last) => range(last - first + 1).map((index) => first + index);

let server;
let redis;
let target;

beforeAll(async () => {
  // Always a private one, since the tests empty it and restart it.
  server = await startRedis('');
  redis = new Redis(server.url).on('error', () => {});
});
afterAll(async () => {
  redis.disconnect();
  await server.stop();
});
beforeEach(async () => {
  await redis.flushall();
  target = await openTarget();
});
afterEach(() => target.close());

/** Refuses the poison message, and holds the slow one until `slow.open()`. */
async function openTarget() {
  const state = { seen: [], handled: [], slow: gate(), isDown: false, isHeld: (n) => n === SLOW };
  const http = createServer(async (request, response) => {
    const number = parseInt(request.headers['idempotency-key']);
    const body = await text(request).catch(() => '');
    state.seen.push(number);
    if (state.isDown) return response.writeHead(503).end();
    if (body !== `{"order":${number}}`) return response.writeHead(400).end();
    if (state.isHeld(number)) await state.slow.opened;
    if (!response.destroyed) state.handled.push(number);
    response.end();
  });
  await once(http.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(state, {
    url: `http://127.0.0.1:${http.address().port}/`,
    close: () => http.close().closeAllConnections(),
  });
}

function add(first, last) {
  const json = (order) => (order === POISON ? '{oops' : JSON.stringify({ order }));
  return Promise.all(from(first, last).map((n) => redis.xadd('events', `${n}-0`, 'json', json(n))));
}
const consume = (flags = [], url = target.url) =>
  start('examples/redis-stream/consumer.ts', [server.url, url, ...flags]);
const committed = (consumer, number) => consumer.waitFor(new RegExp(`Committed ${number}-0`));
const offset = () => redis.get('events:offset');
const deadLetters = async () => (await redis.xrange('events:dead', '-', '+')).map(([, all]) => all);
const allButPoison = from(1, COUNT).filter((number) => number !== POISON);

/** Runs until everything is finished but the slow message. */
async function consumeAllButSlow(flags) {
  await add(1, COUNT);
  const consumer = consume(flags);
  await committed(consumer, SLOW - 1);
  await until(() => target.handled.length === COUNT - 2);
  return consumer;
}

test('a poison message is set aside, and a slow one holds back only the offset', async () => {
  const consumer = await consumeAllButSlow();
  expect(await offset()).toBe(`${SLOW - 1}-0`);
  expect(target.seen.filter((number) => number === POISON)).toHaveLength(1);
  expect(await deadLetters()).toEqual([
    ['id', `${POISON}-0`, 'error', 'The target refused it.', 'json', '{oops'],
  ]);

  target.slow.open();
  await committed(consumer, COUNT);
  const { code, stderr } = await consumer.stop('SIGTERM');
  expect(sorted(target.handled)).toEqual(allButPoison);
  // The blocked read was ended, and nothing was warned of.
  expect(stderr).toMatch(/^Shutdown \(SIGTERM\) drained/);
  expect(code).toBe(0);
});

test('SIGTERM in a backlog finishes and commits what was accepted, so nothing comes twice', async () => {
  target.isHeld = (number) => number >= SLOW;
  await add(1, COUNT);
  const first = consume(['--grace-ms=40000']);
  await committed(first, SLOW - 1);
  first.process.kill('SIGTERM');
  // The reader's connection closes at the request.
  await until(async () => !(await redis.client('LIST')).includes('cmd=xread'));
  target.slow.open();
  expect((await first.ended).code).toBe(0);
  const last = Math.max(...target.handled);
  expect(last).toBeLessThan(COUNT);
  expect(await offset()).toBe(`${last}-0`);

  await committed(consume(), COUNT);
  expect(sorted(target.handled)).toEqual(allButPoison);
});

test.each([
  ['SIGTERM', 1],
  ['SIGKILL', null],
])('%s before the slow message ends leaves it to the next run', async (signal, code) => {
  const first = await consumeAllButSlow(['--grace-ms=200']);
  expect((await first.stop(signal)).code).toBe(code);
  expect(await offset()).toBe(`${SLOW - 1}-0`);

  target.close();
  target = await openTarget();
  target.slow.open();
  await committed(consume(), COUNT);
  expect(sorted(target.handled)).toEqual(from(SLOW, COUNT));
  expect(await deadLetters()).toHaveLength(1);
});

test('a target that stays down fails the service, and nothing is set aside or committed', async () => {
  target.isDown = true;
  await add(1, COUNT);
  const { code, stderr } = await consume().ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining('The target answered 503.')]);
  expect(target.seen.length).toBeGreaterThanOrEqual(5);
  expect([await offset(), await deadLetters()]).toEqual([null, []]);
});

test('it goes on after Redis restarts', async () => {
  await add(1, 5);
  const consumer = consume();
  await committed(consumer, 5);
  await server.restart();
  await add(6, 9);
  await committed(consumer, 9);
  expect(sorted(target.handled)).toEqual(from(1, 9));
  expect((await consumer.stop('SIGTERM')).code).toBe(0);
});

test('the demo has a poison and a slow message', async () => {
  const demo = start('examples/redis-stream/demo.ts', [server.url, '--port=0']);
  const [, url] = await demo.waitFor(/Serving (\S+)\n/);
  const ids = (await redis.xrange('events', '-', '+')).map(([id]) => id);
  const consumer = consume([], url);
  await consumer.waitFor(new RegExp(`Set aside ${ids[POISON - 1]}:`));
  await consumer.waitFor(new RegExp(`Committed ${ids[SLOW - 2]}\n`));
  await demo.waitFor(/Handled order 100/);
  expect(demo.stdout).not.toContain(`Handled order ${SLOW}\n`);
});
