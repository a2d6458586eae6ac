import type { Backend } from '../../durable/backend';
import { connect, openDatabase, resultOf } from './client';

/** Collects the connections that are opened from now on, until `stop`. */
function watchConnections() {
  const requests: IDBOpenDBRequest[] = [];
  const { open } = indexedDB;
  indexedDB.open = (...args) => {
    requests.push(open.apply(indexedDB, args));
    return requests.at(-1);
  };
  return { requests, stop: () => void (indexedDB.open = open) };
}

export const backend: Backend = {
  target: () => ({ kind: 'indexeddb', address: '' }),
  async line(_, name) {
    const other = await openDatabase(name);
    const summaries = () => other.transaction('summary', 'readwrite').objectStore('summary');
    const { requests, stop } = watchConnections();
    let isOpen = true;
    return {
      client: await connect(),
      // A transaction lasts for as long as it has a request, and every other waits for it.
      async freeze() {
        for (const store = summaries(); isOpen;) await resultOf(store.get(0));
      },
      cut() {
        for (const { result } of requests) result.close();
        indexedDB.open = () => {
          throw new DOMException('The connection was lost.', 'InvalidStateError');
        };
      },
      async loseClaims() {
        const store = summaries();
        const summary = await resultOf(store.get(0));
        for (const holder of Object.values(summary.holders)) {
          Object.assign(holder, { at: 0, isAsked: true });
        }
        await resultOf(store.put(summary, 0));
      },
      async close() {
        isOpen = false;
        stop();
        other.close();
      },
    };
  },
  isInPage: true,
  ignoresRepeatedIds: true,
  extraCrashes: 0,
  extraCapacity: 0,
};
