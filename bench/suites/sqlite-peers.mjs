import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SqliteQueue } from 'rx-drain/sqlite';
import { itemOf, meter, putMany } from '../lease-suite.mjs';
import { importPeer, installPeers } from '../peers/install.mjs';

const COUNT = 20_000;

const onFile = (drain) => async () => {
  const { default: Database } = await importPeer('sqlite', 'better-sqlite3');
  const folder = mkdtempSync(join(tmpdir(), 'rx-drain-bench-'));
  const database = new Database(join(folder, 'queue.db'));
  try {
    return await drain(database, meter(COUNT));
  } finally {
    database.close();
    rmSync(folder, { recursive: true });
  }
};

const ours = (options) =>
  onFile(async (database, { handle, rate }) => {
    const queue = new SqliteQueue(database, { name: 'orders' });
    await putMany(queue, COUNT);
    queue.consume(handle, options).subscribe();
    await rate;
    await queue.close();
    assert.deepEqual(await queue.stats(), { ready: 0, delayed: 0, claimed: 0, dead: 0 });
    return rate;
  });

async function plainjob(database, { handle, rate }) {
  const { JobStatus, better, defineQueue, defineWorker } = await importPeer('sqlite', 'plainjob');
  const logger = { ...console, debug() {}, info() {} };
  const queue = defineQueue({ connection: better(database), logger });
  const items = Array.from({ length: COUNT }, (_, number) => itemOf(number));
  queue.addMany('orders', items);
  const worker = defineWorker('orders', ({ data }) => handle(JSON.parse(data)), { queue, logger });
  const running = worker.start();
  await rate;
  await Promise.all([worker.stop(), running]);
  assert.equal(queue.countJobs({ status: JobStatus.Done }), COUNT);
  queue.close();
  return rate;
}

export default {
  title: 'Draining stored items on better-sqlite3',
  unit: 'items/s',
  optIn: true,
  rounds: 5,
  setup: () => installPeers('sqlite'),
  cases: {
    SqliteQueue: ours(),
    'SqliteQueue, concurrency 24': ours({ concurrency: 24 }),
    plainjob: onFile(plainjob),
  },
  targets: [{ of: 'SqliteQueue', to: 'plainjob', atLeast: 1 }],
};
