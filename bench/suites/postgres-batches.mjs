import { boundedBatchMap } from 'rx-drain';
import { itemOf, meter } from '../lease-suite.mjs';
import { caseOf, ours, setupServer } from '../peers/postgres.mjs';

const COUNT = 50_000;
const BATCH = { size: 500 };

const draining = (consume) =>
  caseOf(ours(), async (queue, pool) => {
    await queue.fill(Array.from({ length: COUNT }, (_, number) => itemOf(number)));
    await pool.query('VACUUM ANALYZE');
    await pool.query('CHECKPOINT');
    const { handle, rate } = meter(COUNT);
    const save = async (items) => void (await Promise.all(items.map(handle)));
    consume(queue.queue, save).subscribe();
    return rate;
  });

export default {
  title: 'Draining stored items on PostgreSQL, in batches of 500',
  unit: 'items/s',
  optIn: true,
  rounds: 5,
  setup: setupServer,
  cases: {
    consumeBatches: draining((queue, save) => queue.consumeBatches(save, BATCH)),
    'consume, then boundedBatchMap': draining((queue, save) =>
      queue.consume((item) => item).pipe(boundedBatchMap(save, BATCH)),
    ),
  },
  targets: [{ of: 'consume, then boundedBatchMap', to: 'consumeBatches', atLeast: 0.8 }],
};
