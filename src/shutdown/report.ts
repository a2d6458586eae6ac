import type { Abandoned } from '../engine/hand-back.js';
import type { Counts } from '../engine/ledger.js';
import type { Phase } from './phases.js';

/** How one stage ended. A child's stages are named `child/stage`. */
export interface StageReport extends Counts {
  name: string;
  abandonedItems: Abandoned<unknown>[];
  /** The error of its source, and that of the handler that ended it. */
  errors: unknown[];
  /** Permits that were neither used nor released. */
  openPermits: number;
}

/** Something that failed, or had not ended when the shutdown stopped waiting for it. */
export interface Problem {
  /** A `callback` is one such as `onAbandon`; a `source` is a `pull` with a pending `next()`. */
  kind: 'task' | 'hook' | 'resource' | 'shield' | 'producer' | 'source' | 'callback' | 'stage';
  name: string;
  /** `'open'` is for what cannot be aborted, and may still be running. */
  state: 'failed' | 'aborted' | 'open';
  error?: unknown;
}

/** The outcome of a shutdown, its children included. */
export interface ShutdownReport {
  outcome: 'drained' | 'timed-out' | 'forced';
  /** Drained, nothing handed back, and no problem other than a source that was still idle. */
  ok: boolean;
  /** What the first `request` or `force` was given. */
  reason: unknown;
  durationMs: number;
  /** Over every stage that this shutdown ever had. */
  totals: Counts;
  /** The stages that ended during the shutdown, and earlier ones that left something behind. */
  stages: StageReport[];
  phases: { name: Phase; durationMs: number }[];
  problems: Problem[];
}
