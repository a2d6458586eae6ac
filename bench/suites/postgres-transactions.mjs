import { PostgresQueue } from 'rx-drain/postgres';
import { itemOf } from '../lease-suite.mjs';
import { caseOf, ours, setupServer } from '../peers/postgres.mjs';

const COUNT = 6_000;
const CLIENTS = 16;

const committing = (notify) =>
  caseOf(ours(), async (_, pool) => {
    const queue = new PostgresQueue(pool, { name: 'orders', notify });
    await queue.ready();
    let left = COUNT;
    const commitAll = async (client) => {
      while (left-- > 0) {
        await client.query('BEGIN');
        await queue.put(itemOf(left), { transaction: client });
        await client.query('COMMIT');
      }
      client.release();
    };
    const clients = await Promise.all(Array.from({ length: CLIENTS }, () => pool.connect()));
    const startedAt = performance.now();
    await Promise.all(clients.map(commitAll));
    const rate = (COUNT * 1_000) / (performance.now() - startedAt);
    await queue.close();
    const { rowCount } = await pool.query('DELETE FROM rx_drain.items');
    if (rowCount !== COUNT) throw new Error(`${rowCount} of ${COUNT} items were stored.`);
    return rate;
  });

export default {
  title: `Transactions that each put an item on PostgreSQL, on ${CLIENTS} connections`,
  unit: 'commits/s',
  optIn: true,
  rounds: 5,
  setup: setupServer,
  cases: { 'default options': committing(true), 'notify: false': committing(false) },
  targets: [{ of: 'default options', to: 'notify: false', atLeast: 0.8 }],
};
