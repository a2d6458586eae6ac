import { testIndexer } from '../node/indexer';
import { query, usePostgres } from './backend';

const { servers } = usePostgres();

testIndexer(async () => {
  const run = (sql) => query(servers.url, sql);
  await run('DROP TABLE IF EXISTS chunks; DROP SCHEMA IF EXISTS rx_drain CASCADE');
  return {
    flags: ['--postgres', servers.url],
    count: async (sql) => Number((await run(sql)).rows[0].n),
    // The queue stays up, so only the consumer itself can hold back the API calls.
    async outage(wait) {
      await run('ALTER TABLE chunks RENAME TO away');
      await wait();
      await run('ALTER TABLE away RENAME TO chunks');
    },
  };
});
