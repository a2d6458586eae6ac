import { takeUntil } from 'rxjs';
import { pull, type Shutdown } from 'rx-drain';
import type { World } from './world';

export type Harm = 'lost' | 'doubled' | 'unanswered' | 'answered twice' | 'none';

/** A program with one mistake, and its mended twin. */
export interface Mistake {
  /** Makes the function that `runJob` takes. */
  program: (world: World, isMended: boolean) => (shutdown: Shutdown) => unknown;
  /** What the sweep must say. */
  hint: RegExp;
  /** What it does to a real process's work. The default is `'lost'`. */
  harm?: Harm;
  /** When the real process gets its SIGTERM. The sweep tries stops until a little later. */
  signalAtMs?: number;
  /** The twin hands items back on purpose, which `requireDrain` would forbid. */
  handsBack?: boolean;
  cleanupMs?: number;
}

export const GRACE_MS = 2_000;
export const SIGNAL_AT_MS = 25;

export const gatedOrders = (world: World, shutdown: Shutdown, options?) =>
  pull(() => world.orders(options)).pipe(takeUntil(shutdown.requested$));
