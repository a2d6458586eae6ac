/* How a consumer tells that its leases have run out. */
import { now } from '../../support/clock.js';
import type { Warning } from '../../support/warning.js';

/** By both clocks: the steady one stands still while a machine sleeps, and the wall's may go back. */
export interface ClockReading {
  steady: number;
  wall: number;
}

export function moment(): ClockReading {
  return { steady: now(), wall: Date.now() };
}

export function msSince({ steady, wall }: ClockReading): number {
  return Math.max(now() - steady, Date.now() - wall);
}

export function stalled(leaseMs: number): Warning {
  const message =
    `This process was blocked or asleep for longer than leaseMs (${leaseMs}), so other consumers ` +
    'took its items, which may run twice. Raise leaseMs, or keep the event loop free.';
  return { code: 'LEASE_EXPIRED', message };
}
