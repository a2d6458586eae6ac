import { v7 as uuidV7 } from 'uuid';
import { check, checkChoice, checkKeys, refuse } from '../support/checks.js';
import { checkLabel, codecOf } from './encoding.js';
import { need } from './features.js';
import type { DurablePutOptions } from './interfaces.js';
import type { EncodedMessage, Store } from './store.js';

/** A stored delay needs no timer. Past this, it is a mistake of units. */
const MAX_DELAY_MS = 100 * 365.25 * 24 * 3_600_000;
const PUT_KEYS = ['id', 'ifExists', 'key', 'delayMs', 'runAt', 'signal', 'transaction'];

/** Checks a put against what the store can do, and encodes its item. */
export function pack<B>(
  store: Store,
  item: unknown,
  options: DurablePutOptions,
): EncodedMessage<B> {
  checkKeys('put', options, PUT_KEYS);
  const { id, ifExists, key, delayMs, runAt } = options;
  const { transaction } = options as { transaction?: unknown };
  if (id !== undefined) checkLabel('id', id);
  if (ifExists !== undefined) {
    need(store, 'ids', 'ifExists');
    checkChoice('ifExists', ifExists, ['reject', 'ignore']);
  }
  if (key !== undefined) {
    need(store, 'key', 'key');
    checkLabel('key', key);
  }
  if (delayMs !== undefined) {
    const valid = Number.isInteger(delayMs) && delayMs >= 0 && delayMs <= MAX_DELAY_MS;
    check(valid, 'delayMs', 'whole milliseconds from 0 to 100 years', delayMs, 'number');
    if (delayMs > 0) need(store, 'delay', 'delayMs');
  }
  if (runAt !== undefined) {
    need(store, 'delay', 'runAt');
    refuse(delayMs !== undefined, 'Give delayMs or runAt, not both.');
    refuse(
      runAt instanceof Date && Number.isNaN(runAt.getTime()),
      'runAt must be a valid Date; got Invalid Date.',
    );
    const valid = runAt instanceof Date && runAt.getTime() <= Date.now() + MAX_DELAY_MS;
    check(valid, 'runAt', 'a valid Date, at most 100 years ahead', runAt);
  }
  if (transaction !== undefined) need(store, 'transaction', 'transaction');
  return {
    // The time comes first in a version 7 UUID, so an index of ids grows at its end.
    id: id ?? uuidV7(),
    isIdGenerated: id === undefined,
    body: codecOf(store).encode(item) as B,
    key,
    delayMs: delayMs || undefined,
    runAt: runAt && Math.max(0, runAt.getTime()),
    transaction,
  };
}
