import type { Abandoned } from '../engine/abandoned.js';
import type { Counts } from '../engine/ledger.js';
import type { ItemCounts } from '../engine/supervisor.js';
import type { Warning } from '../support/warning.js';
import type { Phase } from './phases.js';

/** How one stage ended. A child's stages are named `child/stage`. */
export interface StageReport extends Counts {
  name: string;
  abandonedItems: Abandoned<unknown>[];
  /** Whether it ever handed back an item, even one that `onAbandon` took and that is not listed. */
  handedBack: boolean;
  /** The error of its source, and that of the handler that ended it. */
  errors: unknown[];
  /** Permits that were neither used nor released. */
  openPermits: number;
}

/** The whole items of a durable queue, a `withAck` or a checkpoint. Sources of one name are added up. */
export interface ItemReport extends ItemCounts {
  name: string;
}

/** Something that failed, or had not ended when the shutdown stopped waiting for it. */
export interface Problem {
  /**
   * A `callback` is one such as `onAbandon`; a `source` is a `pull` with a pending `next()`. An
   * `operator` is a stock one that held items, named by its place, as in `after parse`. A
   * `consumer` was so far behind that a producer still waited for room.
   */
  kind:
    | 'task'
    | 'hook'
    | 'resource'
    | 'shield'
    | 'producer'
    | 'consumer'
    | 'source'
    | 'callback'
    | 'stage'
    | 'operator';
  name: string;
  /** `'open'` is for what cannot be aborted, and may still be running. */
  state: 'failed' | 'aborted' | 'open';
  error?: unknown;
}

/** The outcome of a shutdown, its children included. */
export interface ShutdownReport {
  outcome: 'drained' | 'timed-out' | 'forced';
  /**
   * Over the shutdown's whole life: drained, nothing handed back, and no problem other than a
   * source that was still idle. Dead letters that you hear of, drops and items that go back by plan
   * leave it `true`.
   */
  ok: boolean;
  /** Whether the stop itself was clean: `ok`, leaving aside what is in `earlier`. */
  drainOk: boolean;
  /** What the first `request` or `force` was given. */
  reason: unknown;
  durationMs: number;
  /**
   * Over every stage that this shutdown ever had: an item counts once in each stage that it passes.
   */
  totals: Counts;
  /** Where items want an answer, these count each once, however many stages it has passed. */
  items: ItemReport[];
  /** The stages that ended during the shutdown, and earlier ones that left something behind. */
  stages: StageReport[];
  phases: { name: Phase; durationMs: number }[];
  problems: Problem[];
  /**
   * The latest 100 different warnings, oldest first, if there were any. They leave `ok` as it is.
   * `child` names the descendant that last gave one.
   */
  warnings?: (Warning & { count: number; child?: string })[];
  /**
   * The trouble that was over before the request, and did not cause it. The last 100 such stages
   * and tasks are kept. The rest are counted in `unlisted`, under up to 100 names.
   */
  earlier: {
    /** These are in the report's own `stages` too. */
    stages: StageReport[];
    /** These are in the report's own `problems` too. */
    problems: Problem[];
    /** What left no record, or one that is no longer kept: how often, and with which last error. */
    unlisted: {
      kind: Problem['kind'];
      name: string;
      state: Problem['state'] | 'handed-back';
      count: number;
      error?: unknown;
    }[];
  };
}
