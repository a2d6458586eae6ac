/* A lease store in Node. */
import { checkDuration } from '../../support/checks.js';
import { maxHeldBytes } from '../heap.js';
import type { Store } from '../store.js';
import { shelfStore } from './shelf.js';
import type { Claim, LeaseTable } from './table.js';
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
    open: (window, sink) => new LeaseTap(table, timing, window, sink, maxHeldBytes()),
  };
}
