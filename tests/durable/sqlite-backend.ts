import { join } from 'node:path';
import { openDatabase } from './sqlite-client';
import { connect } from './targets';

export const sqliteBackend = (kind) => ({
  target: (folder) => ({ kind, address: join(folder, 'queue.db') }),
  async line(target) {
    const client = await connect(target);
    const other = openDatabase(target.address, kind);
    return {
      client,
      freeze: () => other.exec('BEGIN IMMEDIATE'),
      cut: () => client.close(),
      loseClaims: async () => other.exec('UPDATE rx_drain_items SET lease_until = 0'),
      async close() {
        await client.close();
        other.close();
      },
    };
  },
  ignoresRepeatedIds: true,
  extraCrashes: 0,
  extraCapacity: 0,
});
