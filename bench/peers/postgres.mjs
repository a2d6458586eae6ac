// Each contender sets itself up on a pool, and gives `fill(items)`, `put(item)`, `work(handle)`, and
// `stop()`, which resolves with how many items are left unfinished.
import { Pool } from 'pg';
import { PostgresQueue } from 'rx-drain/postgres';
import { startPostgres } from '../../tests/postgres/servers.js';
import { importPeer, installPeers } from './install.mjs';

const CONCURRENCY = 24;

const countOf = async (pool, rows) =>
  (await pool.query(`SELECT count(*)::int FROM ${rows}`)).rows[0].count;

export const ours = (options) => async (pool) => {
  const queue = new PostgresQueue(pool, { name: 'orders', maxWaiting: 100_000 });
  await queue.ready();
  return {
    queue,
    fill: (items) => Promise.all(items.map((item) => queue.put(item))),
    put: (item) => queue.put(item),
    work: (handle) => queue.consume(handle, { concurrency: CONCURRENCY, ...options }).subscribe(),
    stop: () => queue.close().then(() => countOf(pool, 'rx_drain.items')),
  };
};

export const graphile = (worker) => async (pool) => {
  const { Logger, makeWorkerUtils, run } = await importPeer('postgres', 'graphile-worker');
  const shared = { pgPool: pool, logger: new Logger(() => () => {}) };
  const utils = await makeWorkerUtils(shared);
  await utils.migrate();
  let runner;
  return {
    fill: (items) => utils.addJobs(items.map((payload) => ({ identifier: 'orders', payload }))),
    put: (item) => utils.addJob('orders', item),
    async work(orders) {
      const preset = { worker: { concurrentJobs: CONCURRENCY, ...worker } };
      runner = await run({ ...shared, noHandleSignals: true, taskList: { orders }, preset });
    },
    async stop() {
      await runner.stop();
      await utils.release();
      // Without batching, it does not wait for its last completions.
      for (let tries = 0; ; tries++) {
        const left = await countOf(pool, 'graphile_worker.jobs');
        if (left === 0 || tries === 100) return left;
      }
    },
  };
};

export const pgBoss = (options) => async (pool) => {
  const { PgBoss } = await importPeer('postgres', 'pg-boss');
  const { connectionString, max } = pool.options;
  const boss = await new PgBoss({ connectionString, max, useListenNotify: true }).start();
  await boss.createQueue('orders', { notify: true });
  return {
    fill: (items) =>
      boss.insert(
        'orders',
        items.map((data) => ({ data })),
      ),
    put: (item) => boss.send('orders', item),
    work: (handle) =>
      boss.work('orders', options, (jobs) =>
        Promise.all(jobs.map(({ data }) => handle(data))).then(() => {}),
      ),
    stop: () => boss.stop().then(() => countOf(pool, "pgboss.job WHERE state <> 'completed'")),
  };
};

export async function setupServer() {
  const { url, stop } = await startPostgres();
  return { env: { STORE_URL: url }, stop };
}

export async function setup() {
  if (parseInt(process.versions.node) < 22) {
    throw new Error('graphile-worker and pg-boss need Node 22 or later.');
  }
  installPeers('postgres');
  return setupServer();
}

/** Makes a case that gives `measure` the contender, in an empty database, and checks the end. */
export const caseOf = (contender, measure) => async () => {
  const pool = new Pool({ connectionString: process.env.STORE_URL, max: CONCURRENCY + 1 });
  pool.on('error', console.error).on('connect', (client) => client.on('error', console.error));
  await pool.query('DROP SCHEMA IF EXISTS rx_drain, graphile_worker, pgboss CASCADE');
  const queue = await contender(pool);
  const figure = await measure(queue, pool);
  const left = await queue.stop();
  await pool.end();
  if (left > 0) throw new Error(`${left} items were not finished.`);
  return figure;
};
