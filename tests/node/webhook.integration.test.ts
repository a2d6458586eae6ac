import { describe, expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { load } from '../../bench/shutdown/load.mjs';
import { scratchFolder, start } from './process.js';

const ids = (file: string) => readFileSync(file, 'utf8').match(/\d+/g)?.map(Number);

const receiver = (...flags: string[]) =>
  receiverOn(join(scratchFolder(), 'events.ndjson'), ...flags);

async function receiverOn(file: string, ...flags: string[]) {
  const child = start('examples/webhook.ts', [file, '--port=0', '--status-port=0', ...flags]);
  const [, url, statusUrl] = await child.waitFor(/listening on (\S+), status on (\S+)\/status/);
  const post = (body) => fetch(url, { method: 'POST', body });
  return { child, file, url, statusUrl, post };
}

test('SIGTERM under load: every 202 is in the store, which closes last', async () => {
  const { child, file, url } = await receiver('--work-ms=1');
  const { acknowledged, errors } = await load('agent', url, () => child.process.kill('SIGTERM'));
  const { code, stdout } = await child.ended;
  expect(errors).toEqual([]);
  expect(ids(file)?.sort()).toEqual(acknowledged.sort());
  expect(stdout).toMatch(/store closed\nShutdown \(SIGTERM\) drained/);
  expect(code).toBe(0);
});

test('bad bodies and a full queue are refused, and the deadline sets events aside', async () => {
  const { child, file, post } = await receiver('--capacity=1', '--work-ms=60000', '--grace-ms=900');
  for (const body of ['', '{', '[]', 'null', Buffer.from('{"a":"\xff"}', 'latin1')]) {
    expect((await post(body)).status).toBe(400);
  }
  expect((await post('x'.repeat(2_000_000))).status).toBe(413);
  for (const id of [1, 2, 3, 4, 5]) expect((await post(`\ufeff{"id":${id}}\r\n`)).status).toBe(202);
  const { status, headers } = await post('{"id":6}');
  expect([status, headers.get('retry-after')]).toEqual([503, '1']);
  expect((await child.stop()).code).toBe(1);
  expect(ids(`${file}.unfinished`)).toEqual([1, 2, 3, 4, 5]);
});

test('during the delay for the load balancer it is not ready, and still accepts', async () => {
  const { child, statusUrl, post } = await receiver('--delay-ms=30000', '--grace-ms=40000');
  const probe = async (path: string) => (await fetch(statusUrl + path)).status;
  expect(await probe('/ready')).toBe(200);
  child.process.kill('SIGTERM');
  while ((await probe('/ready')) !== 503);
  expect(await probe('/live')).toBe(200);
  expect((await post('{}')).status).toBe(202);
});

test('an event is stored as it was sent, on one line', async () => {
  const { child, file, post } = await receiver();
  const deep = `{"a":${'['.repeat(30_000)}${']'.repeat(30_000)}}`;
  for (const body of ['{\r\n"id": 12345678901234567890\n}\n', deep]) {
    expect((await post(body)).status).toBe(202);
  }
  expect((await child.stop()).code).toBe(0);
  const lines = readFileSync(file, 'utf8').split('\n').sort();
  expect(lines).toEqual(['', '{ "id": 12345678901234567890 }', deep]);
});

test('rx-drain top reads its status port, which stays on loopback', async () => {
  const { statusUrl, post } = await receiver('--host=localhost');
  await post('{}');
  const { code, stdout } = await start('src/cli/main.ts', ['top', statusUrl, '--once']).ended;
  expect(statusUrl).toMatch('//127.0.0.1:');
  expect(stdout).toMatch(/1 accepted[^]*0\/200 .* events/);
  expect(code).toBe(0);
});

test('a flag that is no number gets the usage', async () => {
  const file = join(scratchFolder(), 'events.ndjson');
  const flags = ['--port=0', '--status-port=0', '--work-ms=1s'];
  const { code, stderr } = await start('examples/webhook.ts', [file, ...flags]).ended;
  expect(stderr).toMatch(/--work-ms takes a whole number, and got "1s"\.\nUsage:/);
  expect(code).toBe(2);
}, 20_000);

describe('--durable', () => {
  test.each(['SIGTERM', 'SIGKILL'] as const)(
    'after %s under load, a restart delivers every 202',
    async (signal) => {
      const first = await receiver('--durable', '--work-ms=200', '--capacity=10000');
      const { file, child } = first;
      const { acknowledged, errors } = await load('agent', first.url, () => {
        child.process.kill(signal);
      });
      const { code } = await child.ended;
      const missing = () => {
        const stored = new Set(ids(file));
        return acknowledged.filter((id) => !stored.has(id));
      };
      expect(missing()).not.toEqual([]);

      const second = await receiverOn(file, '--durable', '--work-ms=0');
      while (missing().length > 0) await sleep(50);
      expect((await second.child.stop()).code).toBe(0);
      if (signal === 'SIGKILL') return;
      expect({ code, errors }).toEqual({ code: 0, errors: [] });
      expect(ids(file)?.sort()).toEqual(acknowledged.sort());
    },
  );

  test('a full queue is refused', async () => {
    const { post } = await receiver('--durable', '--capacity=2', '--work-ms=60000');
    for (const id of [1, 2]) expect((await post(`{"id":${id}}`)).status).toBe(202);
    const { status, headers } = await post('{"id":3}');
    expect([status, headers.get('retry-after')]).toEqual([503, '1']);
  });
});
