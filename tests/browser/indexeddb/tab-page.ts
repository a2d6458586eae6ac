// What the tests of several tabs, and of faults, work with in each tab.
import { IndexedDbQueue } from 'rx-drain/indexeddb';
import { fromEvent, map, merge, of } from 'rxjs';
import { writeInParts } from '../../durable/parts';
import { openDatabase, recordsOf, resultOf } from './client';

const network$ = merge(of(0), fromEvent(window, 'online'), fromEvent(window, 'offline'));
const describe = ({ name, reason, message }) => ({ name, reason, message });

/** A table beside the queue. Unlike a request to a server, a write to it cannot outlive its tab. */
function openTable() {
  const request = indexedDB.open('table');
  request.onupgradeneeded = () => request.result.createObjectStore('rows', { autoIncrement: true });
  return resultOf(request);
}

const tab = {
  queue: undefined as IndexedDbQueue<unknown>,
  /** The calls of `hold`'s handler. */
  calls: [],
  /** What has ended the consumer. */
  error: undefined,
  wasCached: false,
  offline$: network$.pipe(map(() => !navigator.onLine)),
  openDatabase,
  recordsOf,
  resultOf,
  open: (options) => void (tab.queue = new IndexedDbQueue({ name: 'jobs', ...options })),
  /** Gives `'stored'`, or the error. */
  put: (item, options?) => tab.queue.put(item, options).then(() => 'stored', describe),
  consume(handler, options?) {
    tab.queue
      .consume(handler, options)
      .subscribe({ error: (error) => (tab.error = describe(error)) });
  },
  /** Consumes with a handler that runs until the test calls its `finish` or `fail`. */
  hold(options?) {
    const handler = (item, { redelivered, attempt, signal }) =>
      new Promise((finish, fail) =>
        tab.calls.push({ item, redelivered, attempt, signal, finish, fail }),
      );
    tab.consume(handler, { capacity: 0, ...options });
  },
  async writeInParts(seed) {
    const table = await openTable();
    const write = (rows) =>
      new Promise((oncomplete, onabort) => {
        const transaction = table.transaction('rows', 'readwrite');
        for (const row of rows) transaction.objectStore('rows').add(row);
        Object.assign(transaction, { oncomplete, onabort });
      });
    const onFailure = () => write(['failed']);
    writeInParts(tab.queue, { seed, requeue: true, write, onFailure }).subscribe({
      error: (error) => (tab.error = describe(error)),
    });
  },
  /** The rows that any tab has written, and a `'failed'` for each write that failed. */
  async written() {
    const table = await openTable();
    return resultOf(table.transaction('rows').objectStore('rows').getAll()).finally(() =>
      table.close(),
    );
  },
  /** Bytes that no browser can compress. */
  noise: (size: number) => Uint8Array.from({ length: size }, () => Math.random() * 256),
};

addEventListener('pageshow', ({ persisted }) => (tab.wasCached = persisted));
Object.assign(globalThis, { tab });

export type Tab = typeof tab;
