import { setTimeout as sleep } from 'node:timers/promises';
import { itemOf } from '../lease-suite.mjs';
import { caseOf, graphile, ours, pgBoss, setup } from '../peers/postgres.mjs';

const WARM_UP = 50;
const COUNT = 200;

async function putInTransaction({ queue }, item, pool) {
  const client = await pool.connect();
  await client.query('BEGIN');
  await queue.put(item, { transaction: client });
  await client.query('COMMIT');
  client.release();
}

const waiting = (contender, put = (queue, item) => queue.put(item)) =>
  caseOf(contender, async (queue, pool) => {
    let onStart;
    await queue.work(async () => onStart(performance.now()));
    const waits = [];
    for (let number = 0; number < WARM_UP + COUNT; number++) {
      // Until the consumer is idle again.
      await sleep(10);
      const started = new Promise((resolve) => (onStart = resolve));
      const putAt = performance.now();
      await put(queue, itemOf(number), pool);
      waits.push((await started) - putAt);
    }
    return waits.slice(WARM_UP).sort((a, b) => a - b)[COUNT >> 1];
  });

export default {
  title: 'From a put to the start of its handler on PostgreSQL, at the median',
  unit: 'ms',
  optIn: true,
  rounds: 5,
  setup,
  cases: {
    PostgresQueue: waiting(ours()),
    'PostgresQueue, in a transaction': waiting(ours(), putInTransaction),
    'graphile-worker': waiting(graphile()),
    'pg-boss, with notify': waiting(pgBoss({})),
  },
  targets: [{ of: 'PostgresQueue', to: 'graphile-worker', atMost: 1 }],
};
