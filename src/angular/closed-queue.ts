import { EMPTY, of } from 'rxjs';
import { QueueClosedError } from '../support/errors.js';
import type { IndexedDbQueue } from '../durable/indexeddb/index.js';
import type { DurableStats } from '../durable/interfaces.js';

export const noCounts = (): DurableStats => ({ ready: 0, delayed: 0, claimed: 0, dead: 0 });

/** Stands in for a queue that cannot be opened, so that its owner needs no check of the platform. */
export function closedQueue<T>(name: string, advice: string): IndexedDbQueue<T> {
  const queue: Pick<IndexedDbQueue<T>, keyof IndexedDbQueue<T>> = {
    put: (item) => Promise.reject(new QueueClosedError(name, item, advice)),
    consume: () => EMPTY,
    consumeBatches: () => EMPTY,
    list: async () => [],
    remove: async () => false,
    join: async () => {},
    stats: async () => noCounts(),
    stats$: of(noCounts()),
    deadLetters: async () => [],
    requeueDeadLetter: async () => false,
    requeueDeadLetters: async () => 0,
    deleteDeadLetter: async () => false,
    deleteDeadLetters: async () => 0,
    close: async () => {},
  };
  return queue as IndexedDbQueue<T>;
}
