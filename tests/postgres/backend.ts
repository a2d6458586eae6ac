import { Client } from 'pg';
import { openLine } from '../brokers/line';
import type { Backend } from '../durable/backend';
import { startBouncer, startPostgres } from './servers';

export const failure = (reason) => expect.objectContaining({ code: 'STORE_FAILED', reason });

/** Runs one statement on a connection of its own. */
export async function query(connectionString, sql, values?) {
  const client = new Client({ connectionString });
  await client.connect();
  return client.query(sql, values).finally(() => client.end());
}

/** Starts a server for a test file. `servers.url` leads to it, through PgBouncer if `isPooled`. */
export function usePostgres({ isPooled = false } = {}) {
  const servers = { url: '', postgres: undefined, bouncer: undefined };
  beforeAll(async () => {
    servers.postgres = await startPostgres();
    if (isPooled) servers.bouncer = await startBouncer(servers.postgres.url);
    servers.url = (servers.bouncer ?? servers.postgres).url;
  }, 120_000);
  afterAll(async () => {
    await servers.bouncer?.stop();
    await servers.postgres?.stop();
  });
  const backend: Backend = {
    target: () => ({ kind: 'postgres', address: servers.url }),
    line: async (target) => ({
      ...(await openLine(target)),
      loseClaims: (name) =>
        query(
          servers.url,
          "UPDATE rx_drain.items SET due_at = 'epoch' WHERE queue = $1 AND state = 'claimed'",
          [name],
        ),
    }),
    ignoresRepeatedIds: true,
    extraCrashes: 0,
    extraCapacity: 0,
  };
  return { backend, servers };
}
