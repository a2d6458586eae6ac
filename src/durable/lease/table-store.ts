import type { EncodedMessage, Store } from '../store.js';
import { STEP_ROWS, type Selection, type ItemTable } from './table.js';

/** All of a store but its consumers, for a table that gives each consumer a source of its own. */
export function tableStore<B>(table: ItemTable<B>): Omit<Store, 'open'> {
  return {
    backend: table.backend,
    features: table.features,
    put: (message: EncodedMessage<B>) => table.put(message),
    remove: (id) => table.remove(id),
    stats: () => table.stats(),
    deadLetters: (limit, offset) => table.deadLetters(limit, offset),
    requeueDeadLetter: async (id) => (await table.requeue({ id })).length > 0,
    deleteDeadLetter: async (id) => (await table.discard({ id })).length > 0,
    requeueDeadLetters: () => inSteps((selection) => table.requeue(selection)),
    deleteDeadLetters: () => inSteps((selection) => table.discard(selection)),
    close: async () => table.close?.(),
  };
}

/** It only moves forwards, so it meets no dead letter twice, even one that is dead-lettered again. */
async function inSteps(step: (selection: Selection) => Promise<number[]>): Promise<number> {
  let count = 0;
  for (let after = 0; ;) {
    const places = await step({ after });
    count += places.length;
    if (places.length < STEP_ROWS) return count;
    after = places.at(-1) as number;
  }
}
