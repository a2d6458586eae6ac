import { checkDuration } from '../../support/checks.js';
import type { Parcel, Store } from '../store.js';
import { STEP_ROWS, type Claim, type LeaseTable, type Selection, type Shelf } from './table.js';
import { LeaseTap, type Timing } from './tap.js';

export function timingOf(options: Partial<Timing>, defaultPollMs: number): Timing {
  const { leaseMs = 30_000, pollMs = defaultPollMs } = options;
  return {
    leaseMs: checkDuration('leaseMs', leaseMs, 100),
    pollMs: checkDuration('pollMs', pollMs, 1),
  };
}

export function leaseStore<C extends Claim>(table: LeaseTable<C>, timing: Timing): Store {
  return {
    ...shelfStore(table),
    open: (window, sink) => new LeaseTap(table, timing, window, sink),
  };
}

/** All of a store but its taps, for a table that gives each consumer a source of its own. */
export function shelfStore<B>(table: Shelf<B>): Omit<Store, 'open'> {
  return {
    backend: table.backend,
    features: table.features,
    put: (parcel: Parcel<B>) => table.put(parcel),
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

/** It only moves forwards, so it meets no dead letter twice, even one that is buried again. */
async function inSteps(step: (selection: Selection) => Promise<number[]>): Promise<number> {
  let count = 0;
  for (let after = 0; ;) {
    const places = await step({ after });
    count += places.length;
    if (places.length < STEP_ROWS) return count;
    after = places.at(-1) as number;
  }
}
