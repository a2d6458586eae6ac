/* A lease store in Node. */
import { getHeapStatistics } from 'node:v8';
import { checkDuration } from '../../support/checks.js';
import type { Store } from '../store.js';
import { shelfStore } from './shelf.js';
import type { Claim, LeaseTable } from './table.js';
import { LeaseTap, type Timing } from './tap.js';

/** A claimed body is in memory twice, as text and as an item, and its handler needs room too. */
const HEAP_SHARE = 1 / 10;

export function timingOf(options: Partial<Timing>, defaultPollMs: number): Timing {
  const { leaseMs = 30_000, pollMs = defaultPollMs } = options;
  return {
    leaseMs: checkDuration('leaseMs', leaseMs, 100),
    pollMs: checkDuration('pollMs', pollMs, 1),
  };
}

export function leaseStore<C extends Claim>(table: LeaseTable<C>, timing: Timing): Store {
  const maxBytes = getHeapStatistics().heap_size_limit * HEAP_SHARE;
  return {
    ...shelfStore(table),
    open: (window, sink) => new LeaseTap(table, timing, window, sink, maxBytes),
  };
}
