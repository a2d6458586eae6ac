// Usage: node old-pg.mjs URL LIBRARY
import pg from 'pg';

const [connectionString, library] = process.argv.slice(2);
const { PostgresQueue } = await import(library);
const pool = new pg.Pool({ connectionString });
const queue = new PostgresQueue(pool, { name: 'orders', pollMs: 600_000 });
const consumed = queue.consume((item) => (console.log(item), void queue.close())).forEach(() => {});
await queue.put('handled');
await consumed;
await pool.end();
