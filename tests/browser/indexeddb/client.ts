import { IndexedDbQueue } from 'rx-drain/indexeddb';
import type { Client } from '../../durable/targets';

export const resultOf = <R>(request: IDBRequest<R>) =>
  new Promise<R>((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Opens a queue's database as another program would, once a queue has made it. */
export async function openDatabase(name: string) {
  const queue = new IndexedDbQueue({ name });
  await queue.deadLetters();
  await queue.close();
  return resultOf(indexedDB.open(`rx-drain:${name}`));
}

/** All that one object store holds. */
export async function recordsOf(name: string, store: string) {
  const database = await openDatabase(name);
  return resultOf(database.transaction(store).objectStore(store).getAll()).finally(() =>
    database.close(),
  );
}

export async function connect(): Promise<Client> {
  const ids = async (name, holds) =>
    (await recordsOf(name, 'rows')).filter(({ state }) => holds(state)).map(({ id }) => id);
  return {
    // The shared tests may set `pollMs`, which this store does not take.
    queue: ({ pollMs: _, ...options }) => new IndexedDbQueue(options),
    putRaw: (name, id, body) => {
      const queue = new IndexedDbQueue({ name });
      return queue.put(body, { id }).finally(() => queue.close());
    },
    ready: async (name) => (await ids(name, (state) => state === 'ready')).length,
    stored: async (name) => (await ids(name, (state) => state !== 'dead')).length,
    deadIds: (name) => ids(name, (state) => state === 'dead'),
    remove: async (name) => void indexedDB.deleteDatabase(`rx-drain:${name}`),
    close: async () => {},
  };
}
