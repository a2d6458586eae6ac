import { itemOf, meter } from '../lease-suite.mjs';
import { caseOf, graphile, ours, pgBoss, setup } from '../peers/postgres.mjs';

const COUNT = 30_000;

const draining = (contender) =>
  caseOf(contender, async (queue, pool) => {
    await queue.fill(Array.from({ length: COUNT }, (_, number) => itemOf(number)));
    await pool.query('VACUUM ANALYZE');
    await pool.query('CHECKPOINT');
    const { handle, rate } = meter(COUNT);
    await queue.work(handle);
    return rate;
  });

const batching = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };

export default {
  title: 'Draining stored items on PostgreSQL, at concurrency 24',
  unit: 'items/s',
  optIn: true,
  rounds: 5,
  setup,
  cases: {
    'PostgresQueue, window 500': draining(ours({ capacity: 476 })),
    'graphile-worker, batching 500': draining(graphile(batching)),
    'pg-boss, batches of 500': draining(pgBoss({ batchSize: 500, burstWhenBatchFull: true })),
    PostgresQueue: draining(ours()),
    'graphile-worker': draining(graphile()),
  },
  targets: [
    { of: 'PostgresQueue, window 500', to: 'graphile-worker, batching 500', atLeast: 1.1 },
    { of: 'PostgresQueue, window 500', to: 'pg-boss, batches of 500', atLeast: 1 },
    { of: 'PostgresQueue', to: 'graphile-worker', atLeast: 4 },
  ],
};
