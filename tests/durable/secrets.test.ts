import { inspect } from 'node:util';
import { EventEmitter } from 'node:events';
import { formatReport, Shutdown } from 'rx-drain';
import { BullQueue } from 'rx-drain/bullmq';
import { IndexedDbQueue } from 'rx-drain/indexeddb';
import { PostgresQueue } from 'rx-drain/postgres';
import { RabbitQueue } from 'rx-drain/rabbitmq';
import { SqliteQueue, StoreError } from 'rx-drain/sqlite';

const SECRET = 'hunter2';
const name = 'orders';
/** Nothing can listen on port 0. */
const urlOf = (scheme) => `${scheme}://app:${SECRET}@127.0.0.1:0/shop`;
const whole = (value) => inspect(value, { depth: null });

/** All that a task's failure puts into the log and the report. */
async function outputOf(task) {
  const lines = [];
  const log = (...line) => lines.push(line);
  const shutdown = new Shutdown({ logger: { info: log, warn: log, error: log } });
  void shutdown.spawn('work', async () => void (await task()));
  const report = await shutdown.done;
  expect(report.ok).toBe(false);
  return whole([lines, report]) + formatReport(report);
}

describe('a queue that is given a URL in place of a client', () => {
  it.each([
    ['database must be', () => new SqliteQueue(urlOf('libsql'), { name })],
    ['pool must be', () => new PostgresQueue(urlOf('postgres'), { name })],
    ['pool must be', () => new PostgresQueue(`user=app password=${SECRET}`, { name })],
    ['pool must be', () => new PostgresQueue({ connectionString: urlOf('postgres') }, { name })],
    ['connection must be', () => new RabbitQueue(urlOf('amqp'), { name })],
    ['connection must be', () => new BullQueue(urlOf('redis'), { name })],
    ['connection must be', () => new BullQueue(new URL(urlOf('redis')), { name })],
    ['must be an object', () => new IndexedDbQueue(urlOf('https'))],
    ['has no option "url"', () => new IndexedDbQueue({ name, url: urlOf('https') })],
  ])('says "%s", and not the password (%#)', async (advice, make) => {
    const output = await outputOf(make);
    expect(output).toMatch(advice);
    expect(output).not.toMatch(SECRET);
  });
});

describe('a driver that quotes its URL', () => {
  function refuse(scheme) {
    const cause = Object.assign(new TypeError('Invalid URL'), { input: urlOf(scheme) });
    throw new Error(`Cannot reach ${urlOf(scheme)} now`, { cause });
  }
  const database = { exec: () => refuse('libsql'), prepare: () => refuse('libsql') };
  const pool = Object.assign(new EventEmitter(), {
    totalCount: 0,
    connect: async () => refuse('postgres'),
  });
  const connection = { createConfirmChannel: async () => refuse('amqp') };

  it.each([
    ['libsql', () => new SqliteQueue(database, { name })],
    ['postgres', () => new PostgresQueue(pool, { name, timeoutMs: 50 }).put(1)],
    ['amqp', () => new RabbitQueue(connection, { name }).put(1)],
    ['amqp', () => new RabbitQueue(connection, { name }).consume(() => {}).forEach(() => {})],
  ])('is quoted without it: %s (%#)', async (scheme, use) => {
    const output = await outputOf(use);
    expect(output).toMatch(`Cannot reach ${scheme}://... now`);
    expect(output).not.toMatch(SECRET);
  });

  it.each([
    [`postgresql://app:a b/c@${SECRET}@db/shop failed`, 'postgresql://... failed'],
    [`no database "postgres://app:${SECRET}"`, 'no database "postgres://..."'],
    [`rediss://cache?password=${SECRET}`, 'rediss://...'],
    [`https://app:${SECRET}@db/shop`, 'https://...@db/shop'],
    [`https://db?authToken=${SECRET}&tls=1`, 'https://db?authToken=...&tls=1'],
    [`user=app password='a ${SECRET}' port=1`, 'user=app password=... port=1'],
    ['See https://sqlite.org/wal.html', 'See https://sqlite.org/wal.html'],
    [
      'at open (http://localhost:4200/@fs/a.js:1:1)',
      'at open (http://localhost:4200/@fs/a.js:1:1)',
    ],
  ])('has %s shown as %s', (text, shown) => {
    const cause = new AggregateError([new Error(text)], text);
    cause.cause = cause;
    const error = new StoreError(name, 'other', cause);
    expect(error.cause).toBe(cause);
    expect([cause.message, cause.errors[0].message]).toEqual([shown, shown]);
    expect(whole(error)).not.toMatch(SECRET);
  });
});
