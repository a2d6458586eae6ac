import { Pool } from 'pg';
import { PostgresQueue } from 'rx-drain/postgres';
import type { Client } from '../durable/targets';

export async function connect(connectionString): Promise<Client> {
  const pool = new Pool({ connectionString, max: 4 }).on('error', () => {});
  const ids = async (name, states) => {
    const sql = 'SELECT id FROM rx_drain.items WHERE queue = $1 AND state = ANY ($2) ORDER BY seq';
    return (await pool.query(sql, [name, states])).rows.map(({ id }) => id);
  };
  return {
    queue: (options) => new PostgresQueue(pool, { pollMs: 50, ...options }),
    putRaw: (name, id, body) =>
      pool.query(
        `INSERT INTO rx_drain.items (seq, blocked, queue, id, body)
        VALUES (nextval('rx_drain.places'), false, $1, $2, $3)`,
        [name, id, body],
      ),
    ready: async (name) => (await ids(name, ['ready'])).length,
    stored: async (name) => (await ids(name, ['ready', 'claimed'])).length,
    deadIds: (name) => ids(name, ['dead']),
    remove: async () => {},
    close: async () => pool.ending || pool.end(),
  };
}
