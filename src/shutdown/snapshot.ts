import { now } from '../support/clock.js';
import type { Counts } from '../engine/ledger.js';
import type { StageView, StoredCounts, WaitReason } from '../engine/interfaces.js';
import { age } from '../engine/budget.js';
import {
  concurrencyOf,
  countBackingOff,
  countUnsettled,
  isBreakerOpen,
  isPaused,
  ratesOf,
  waitReasonsOf,
} from './controls.js';
import { PHASES, type Phase } from './phases.js';
import type { ItemReport, Problem, ShutdownReport } from './report.js';
import type { Scope } from './scope.js';
import type { ShutdownState } from './sequence.js';
import { addCounts, addItems, listItems } from './tally.js';

/** A live stage. Its times are exact to about 10 ms. An optional field is left out unless it applies. */
export interface StageSnapshot extends Counts {
  name: string;
  capacity: number;
  /** The size of the queued items, by `sizeOf`. */
  bytes: number;
  /** Senders that wait for room. */
  waiting: number;
  /** The names of the producer handles that are still open. */
  producers: string[];
  /** Permits that are neither used nor released. */
  openPermits: number;
  /** How long the oldest queued item has waited. */
  oldestQueuedMs: number | null;
  /** For each running item or batch, how long it has been running. Interrupted ones are left out. */
  runningMs: number[];
  /**
   * The current limit, added up over its consumers. It is left out for plain handlers, which have a
   * fixed `concurrency` and no policy.
   */
  concurrency?: number;
  /** The rates of its consumers. A `weighted` one has a `cost`, and a `shared` one is a `RateLimit`. */
  rates?: { limit: number; perMs: number; weighted?: boolean; shared?: boolean }[];
  /** What keeps it from going on: a `rate`, its `hold`, `groupConcurrency`, or a full next stage. */
  waitingFor?: WaitReason[];
  /** How many of the running items wait for their next attempt. */
  backingOff?: number;
  /** How many of the running items are jobs that nobody has run or settled. */
  unsettled?: number;
  /** By `pause()`, or by the `paused$` of any consumer. */
  paused?: boolean;
  /** Whether the breaker of any consumer is open. */
  breakerOpen?: boolean;
  /**
   * For a consumer of a durable queue: what the store holds, over all processes. It is counted
   * every ten seconds, or every second while somebody looks.
   */
  stored?: StoredCounts;
  /** While that consumer waits for its store: the `reason` of the `StoreError`. */
  storeError?: string;
}

/** The live picture of a `Shutdown` and its children: plain JSON, and never an item's contents. */
export interface ShutdownSnapshot {
  state: ShutdownState;
  /** `null` before the request and after the end. */
  phase: Phase | null;
  /** Until the deadline or, while aborting, until the end of the clean-up window. */
  timeLeftMs: number | null;
  /** Over the live stages and those that have ended. */
  totals: Counts;
  /** The whole items of each source that wants answers, live or ended. */
  items: ItemReport[];
  /** The stages that have not ended. Several may have the same name. */
  stages: StageSnapshot[];
  /** The tasks, hooks and other work that has begun and not ended, with the phase that waits for it. */
  open: { kind: Problem['kind']; name: string; phase: Phase }[];
  /** The descendants that have not stopped. A child's own are named `child/name`, as its stages are. */
  children: { name: string; state: ShutdownState }[];
  /** The warnings so far, as in the report, if there are any. */
  warnings?: ShutdownReport['warnings'];
}

export function takeSnapshot(scope: Scope): ShutdownSnapshot {
  const { state, index, endsAt } = scope.sequence;
  const isStopping = state === 'draining' || state === 'aborting';
  const snapshot: ShutdownSnapshot = {
    state,
    phase: isStopping ? (PHASES[index] ?? null) : null,
    timeLeftMs: isStopping ? Math.max(0, endsAt - now()) : null,
    totals: { ...scope.tally.totals },
    items: [],
    stages: [],
    open: [],
    children: descendants(scope, ''),
    ...scope.tally.warnings.field,
  };
  const items = new Map(scope.tally.items);
  for (const [{ kind, phase, stage, answers, takesFrom }, name] of scope.walk()) {
    if (answers) {
      addItems(items, name.slice(0, name.lastIndexOf('/')), answers.items);
      // Until its stages have ended, it is they that are waited for.
      if (isStopping && answers.items.unacknowledged === 0)
        snapshot.open.push({ kind, name, phase });
    } else if (stage) {
      snapshot.stages.push({ ...stageSnapshot(stage, name), ...controlsOf(stage, state) });
      addCounts(snapshot.totals, stage.counts);
    } else if (!takesFrom) snapshot.open.push({ kind, name, phase });
  }
  snapshot.items = listItems(items);
  return snapshot;
}

function descendants(scope: Scope, prefix: string): ShutdownSnapshot['children'] {
  return [...scope.children].flatMap((child) => [
    { name: prefix + child.name, state: child.sequence.state },
    ...descendants(child, `${prefix}${child.name}/`),
  ]);
}

function stageSnapshot(stage: StageView, name: string): StageSnapshot {
  const oldest = stage.oldest;
  const stored = stage.intake?.stored?.();
  const storeError = stage.intake?.storeError?.();
  const slots = stage.consumers.flatMap((consumer) => consumer.slots);
  return {
    name,
    ...stage.counts,
    capacity: stage.capacity,
    bytes: stage.bytes,
    ...(stage.intake?.senders?.() ?? { waiting: 0, producers: [] }),
    openPermits: stage.openPermits,
    oldestQueuedMs: oldest ? age(oldest.acceptedAt) : null,
    runningMs: slots.map(({ startedAt }) => age(startedAt)),
    ...(stored && { stored }),
    ...(storeError && { storeError }),
  };
}

function controlsOf(stage: StageView, state: ShutdownState): Partial<StageSnapshot> {
  const hasPolicy = stage.consumers.some((consumer) => consumer.hasPolicy);
  const concurrency = hasPolicy ? concurrencyOf(stage) : 0;
  const rates = ratesOf(stage).map(({ options: { limit, perMs, cost }, isShared }) => ({
    limit,
    perMs,
    ...(cost !== undefined && { weighted: true }),
    ...(isShared && { shared: true }),
  }));
  const waitingFor = waitReasonsOf(stage);
  const backingOff = countBackingOff(stage);
  const unsettled = countUnsettled(stage);
  return {
    ...(concurrency > 0 && { concurrency }),
    ...(rates.length > 0 && { rates }),
    ...(waitingFor.length > 0 && { waitingFor }),
    ...(backingOff > 0 && { backingOff }),
    ...(unsettled > 0 && { unsettled }),
    ...(isPaused(stage, state === 'aborting') && { paused: true }),
    ...(isBreakerOpen(stage) && { breakerOpen: true }),
  };
}
