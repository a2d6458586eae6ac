/*
 * Space that a queue keeps for getting rid of its items. At a full quota a browser refuses every
 * transaction that writes, and claiming, acknowledging and removing an item all write.
 *
 * Invariants:
 * - An item is stored only together with the reserve, or while that stands. So puts never use it.
 * - It is freed by a transaction that only deletes, which a full quota allows.
 */
import { resultOf } from './connection.js';
import { RESERVE } from './format.js';

const RESERVE_BYTES = 1_048_576;
/** The most that `getRandomValues` gives at once. */
const CHUNK_BYTES = 65_536;

export async function hasReserve(transaction: IDBTransaction): Promise<boolean> {
  return (await resultOf(transaction.objectStore('summary').count(RESERVE))) > 0;
}

export function makeReserve(transaction: IDBTransaction): void {
  // Random, because browsers compress what they store.
  const bytes = new Uint8Array(RESERVE_BYTES);
  for (let at = 0; at < RESERVE_BYTES; at += CHUNK_BYTES) {
    crypto.getRandomValues(bytes.subarray(at, at + CHUNK_BYTES));
  }
  transaction.objectStore('summary').put(bytes, RESERVE);
}

/** @returns Whether there was one. */
export async function freeReserve(transaction: IDBTransaction): Promise<boolean> {
  const had = await hasReserve(transaction);
  transaction.objectStore('summary').delete(RESERVE);
  return had;
}
