/* A lease store in Node. */
import { checkDuration } from '../../support/checks.js';
import { maxHeldBytes } from '../heap.js';
import type { Store } from '../store.js';
import { tableStore } from './table-store.js';
import type { ClaimedRow, LeaseTable } from './table.js';
import { LeaseConsumer, type Timing } from './consumer.js';

export function timingOf(options: Partial<Timing>, defaultPollMs: number): Timing {
  const { leaseMs = 30_000, pollMs = defaultPollMs } = options;
  return {
    leaseMs: checkDuration('leaseMs', leaseMs, 100),
    pollMs: checkDuration('pollMs', pollMs, 1),
  };
}

export function leaseStore<C extends ClaimedRow>(table: LeaseTable<C>, timing: Timing): Store {
  return {
    ...tableStore(table),
    open: (window, listener) => new LeaseConsumer(table, timing, window, listener, maxHeldBytes()),
  };
}
