import type { After } from '../support/clock.js';
import type { Stage } from './stage.js';

/** What a stage needs of a `Shutdown`. */
export interface Supervisor {
  readonly after: After;
  /** How long interrupted promises get to settle. */
  readonly settleMs: number;
  /** Takes charge of a stage, unless the time for stages is over. */
  adopt<T>(stage: Stage<T>): boolean;
  /** Hears that a stage has ended, and that its items are all accounted for. */
  release<T>(stage: Stage<T>): void;
  /** Hears that a user's callback threw. */
  report(name: string, error: unknown): void;
  /** Hears that a watcher threw, which is no fault of the work. */
  warn(error: unknown): void;
}
