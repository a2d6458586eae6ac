import { randomUUID } from 'node:crypto';
import { Pool } from 'pg';
import { PostgresQueue } from 'rx-drain/postgres';

/** Gives each test a schema and a pool of its own, and ends all that the test opens. */
export function usePools(servers) {
  let cleanups;
  const world = {
    schema: '',
    pool: undefined as Pool,
    defer: (cleanup) => void cleanups.unshift(cleanup),
    newPool(options = {}) {
      const pool = new Pool({ connectionString: servers.url, ...options });
      world.defer(() => pool.ending || pool.end());
      return pool;
    },
    queue(options = {}, pool = world.pool) {
      const queue = new PostgresQueue(pool, { name: 'orders', schema: world.schema, ...options });
      world.defer(() => queue.close());
      return queue;
    },
    /** A client inside a transaction, which is rolled back at the end if it is still open. */
    async begin(mode = '', pool = world.pool) {
      const client = await pool.connect();
      let isOpen = true;
      const end = async (how) => {
        if (!isOpen) return;
        isOpen = false;
        await client.query(how).finally(() => client.release());
      };
      world.defer(() => end('ROLLBACK'));
      await client.query(`BEGIN ${mode}`);
      return { client, end };
    },
  };
  beforeEach(() => {
    cleanups = [];
    world.schema = `test_${randomUUID().slice(0, 8)}`;
    world.pool = world.newPool();
  });
  afterEach(async () => {
    for (const cleanup of cleanups) await cleanup();
  });
  return world;
}
