import { afterEach, expect, jest, test } from '@jest/globals';
import { once } from 'node:events';
import { appendFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { serveOrders } from '../../examples/export/api.js';
import { Child, scratchFolder, start } from './process.js';

jest.setTimeout(120_000);

const ROWS = 12_000;
const servers = [];
afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));

/** `intercept` sees each request first, and returns `true` if the API is not to answer it. */
async function openApi(rows, intercept = (_after, _response) => false) {
  const serve = serveOrders(rows, 5);
  const server = createServer((request, response) => {
    if (intercept(Number(request.url.split('=')[1]), response) !== true) serve(request, response);
  });
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}/orders`;
}

const rowOf = (id) => ({
  id,
  customerId: id % 997,
  cents: (id * 7_919) % 100_000,
  customer: `Customer ${id % 997}`,
});

/** How many lines there are. It fails at the first that is not the row of its place. */
function countInPlace(text) {
  const lines = text.split('\n');
  expect(lines.pop()).toBe('');
  expect(lines.find((line, index) => line !== JSON.stringify(rowOf(index + 1)))).toBeUndefined();
  return lines.length;
}

function exporter() {
  const folder = scratchFolder();
  const file = join(folder, 'orders.ndjson.gz');
  const database = join(folder, 'orders.db');
  const run = (url, env = {}) => start('examples/export/main.ts', [url, folder], { env });

  /** In a process, as libsql keeps its hold on a file until its statements are collected. */
  async function sql(text) {
    const program = `const statement = new (require('libsql'))(process.argv[1]).prepare(process.argv[2]);
      if (/^SELECT/.test(process.argv[2])) process.stdout.write(statement.raw().get()[0] ?? '');
      else statement.run();`;
    const { stdout, stderr } = await new Child(['-e', program, database, text]).ended;
    expect(stderr).toBe('');
    return stdout;
  }
  const asJson = `json_object('id', id, 'customerId', customerId, 'cents', cents, 'customer', customer)`;
  const rows = async () => ({
    file: countInPlace(gunzipSync(readFileSync(file)).toString()),
    table: countInPlace(await sql(`SELECT group_concat(${asJson} || char(10), '') FROM orders`)),
  });

  /** Runs until it asks for a row past `id`, and then sends it the signal. */
  async function runUntil(id, signal) {
    const url = await openApi(ROWS, (after) => {
      if (after < id) return false;
      child.process.kill(signal);
      return true;
    });
    const child = run(url);
    return child.ended;
  }

  async function finish() {
    const ending = await run(await openApi(ROWS)).ended;
    expect(ending).toMatchObject({ code: 0 });
    expect(await rows()).toEqual({ file: ROWS, table: ROWS });
    return ending;
  }
  return { file, database, run, runUntil, finish, rows, sql };
}

test('a connection that drops in the middle of a page leaves no gap and no duplicate', async () => {
  const { stderr, stdout } = await exporter().finish();
  expect(stderr).toContain('Trying again after order 4000');
  expect(stderr).not.toContain('rx-drain');
  expect(stdout).toBe(`file at order ${ROWS}, table at order ${ROWS}\n`);
});

test('Ctrl+C writes every row that was read to both sinks, and the next run goes on', async () => {
  const { runUntil, rows, finish } = exporter();
  expect((await runUntil(7_000, 'SIGINT')).code).toBe(130);
  expect(await rows()).toEqual({ file: 7_000, table: 7_000 });
  expect((await finish()).stderr).toContain('Resuming after order 7000.');
});

test('after SIGKILL upon SIGKILL, both sinks end with every row once', async () => {
  const { runUntil, finish } = exporter();
  for (const id of [0, 3_000, 9_000, 12_000]) {
    expect((await runUntil(id, 'SIGKILL')).signal).toBe('SIGKILL');
  }
  expect((await finish()).stderr).toMatch(/Resuming after order \d+000\./);
});

const nextMember = gzipSync(`${JSON.stringify(rowOf(5_001))}\n`);

// These are the moments that a kill is unlikely to hit.
test.each([
  ['half a member', nextMember.subarray(0, 30)],
  ['a whole member', nextMember],
])('%s past the checkpoint is cut off', async (_, tail) => {
  const { runUntil, file, finish } = exporter();
  await runUntil(5_000, 'SIGINT');
  appendFileSync(file, tail);
  await finish();
});

test.each([
  ['table', 'DELETE FROM orders WHERE id > 0'],
  ['file', 'UPDATE file_checkpoint SET lastId = 0, bytes = 0'],
])('when the %s is behind, it catches up and the other gets nothing twice', async (_, setBack) => {
  const { runUntil, sql, finish } = exporter();
  await runUntil(5_000, 'SIGINT');
  await sql(setBack);
  await finish();
});

test('an API that stays down fails the job, which keeps what it had read', async () => {
  const { run, rows, finish } = exporter();
  const url = await openApi(ROWS, (after, response) => {
    if (after >= 7_000) response.writeHead(503).end();
    return after >= 7_000;
  });
  const { code, stderr } = await run(url).ended;
  expect(stderr).toContain('task main failed: Error: The API answered 503.');
  expect(code).toBe(1);
  expect(await rows()).toEqual({ file: 7_000, table: 7_000 });
  await finish();
});

test('when one sink fails, the job fails, and the next run mends both', async () => {
  const { run, runUntil, sql, finish } = exporter();
  await runUntil(1_000, 'SIGINT');
  await sql(`CREATE TRIGGER full BEFORE INSERT ON orders WHEN new.id = 8000
    BEGIN SELECT RAISE(ABORT, 'disk full'); END`);
  const { code, stderr } = await run(await openApi(ROWS)).ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining('disk full')]);
  await sql('DROP TRIGGER full');
  await finish();
});

test('a file that does not belong to the database is refused, and left as it is', async () => {
  const { run, runUntil, file, database } = exporter();
  const refusal = { code: 1, stderr: expect.stringContaining('does not match the database') };
  await runUntil(1_000, 'SIGINT');
  const url = await openApi(ROWS);
  writeFileSync(file, 'short');
  expect(await run(url).ended).toMatchObject(refusal);
  for (const path of [database, `${database}-wal`]) rmSync(path, { force: true });
  expect(await run(url).ended).toMatchObject(refusal);
  expect(readFileSync(file, 'utf8')).toBe('short');
});

test('it shows progress, and keeps a second export out of its folder', async () => {
  const { run } = exporter();
  const url = await openApi(ROWS, (after) => after >= 4_000);
  await run(url).waitFor(/running +file at order 4000, table at order 4000/, 'stderr');
  const { code, stderr } = await run(url).ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining('database is locked')]);
});

test('an export of no rows is a valid gzip file', async () => {
  const { run, rows } = exporter();
  expect((await run(await openApi(0)).ended).code).toBe(0);
  expect(await rows()).toEqual({ file: 0, table: 0 });
});

test('300,000 rows pass through a heap of 48 MB', async () => {
  const { run, rows } = exporter();
  const api = start('examples/export/api.ts', ['--port=0', '--rows=300000']);
  const [, url] = await api.waitFor(/Serving (\S+)\n/);
  expect((await run(url, { NODE_OPTIONS: '--max-old-space-size=48' }).ended).code).toBe(0);
  expect(await rows()).toEqual({ file: 300_000, table: 300_000 });
}, 300_000);
