import { Pool } from 'pg';
import { PostgresQueue } from 'rx-drain/postgres';
import { startPostgres } from '../../tests/postgres/servers.js';
import { blockedSuite } from '../lease-suite.mjs';

export default blockedSuite({
  backend: 'PostgreSQL',
  start: startPostgres,
  async withQueue(connectionString, name, work) {
    const pool = new Pool({ connectionString });
    const result = await work(new PostgresQueue(pool, { name: 'orders', schema: name }));
    // What autovacuum would do in the middle of another case.
    await pool.query(`VACUUM ANALYZE "${name}".items`);
    await pool.end();
    return result;
  },
});
