import type { Feature, Store } from './store.js';

const REFUSALS: Record<Feature, string> = {
  delay: 'delay an item. Use SQLite, PostgreSQL or BullMQ',
  ids: 'find an item by its id. Use SQLite, PostgreSQL or BullMQ',
  key: "keep a key's items in order. Use SQLite or PostgreSQL",
  transaction: 'join a transaction that way. Use PostgreSQL, or putSync on SQLite',
};

/** Refuses `option` unless the store has the feature that it needs. */
export function need(store: Store, feature: Feature, option: string): void {
  if (store.features.includes(feature)) return;
  throw new TypeError(`${option} is not supported: ${store.backend} cannot ${REFUSALS[feature]}.`);
}

/** Refuses a method that the store has left out. */
export function lacks(store: Store, method: keyof Store): never {
  throw new TypeError(`${method}() is not supported on ${store.backend}.`);
}
