import { now } from '../support/clock.js';
import type { Counts } from '../engine/ledger.js';
import type { StageView } from '../engine/faces.js';
import { age } from '../engine/pacer.js';
import { PHASES, type Phase } from './phases.js';
import type { Problem } from './report.js';
import type { Scope } from './scope.js';
import type { ShutdownState } from './sequence.js';
import { addCounts } from './tally.js';

/** A live stage. Its times are exact to about 10 ms. */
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
  /** The stages that have not ended. Several may have the same name. */
  stages: StageSnapshot[];
  /** The tasks, hooks and other work that has begun and not ended, with the phase that waits for it. */
  open: { kind: Problem['kind']; name: string; phase: Phase }[];
  /** The descendants that have not stopped. A child's own are named `child/name`, as its stages are. */
  children: { name: string; state: ShutdownState }[];
}

export function takeSnapshot(scope: Scope): ShutdownSnapshot {
  const { state, index, endsAt } = scope.sequence;
  const isStopping = state === 'draining' || state === 'aborting';
  const snapshot: ShutdownSnapshot = {
    state,
    phase: isStopping ? (PHASES[index] ?? null) : null,
    timeLeftMs: isStopping ? Math.max(0, endsAt - now()) : null,
    totals: { ...scope.tally.totals },
    stages: [],
    open: [],
    children: descendants(scope, ''),
  };
  for (const [{ kind, phase, stage }, name] of scope.walk()) {
    if (stage) {
      snapshot.stages.push(stageSnapshot(stage, name));
      addCounts(snapshot.totals, stage.counts);
    } else snapshot.open.push({ kind, name, phase });
  }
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
  const slots = stage.consumers.flatMap((consumer) => consumer.tasks);
  return {
    name,
    ...stage.counts,
    capacity: stage.capacity,
    bytes: stage.bytes,
    ...(stage.intake?.senders?.() ?? { waiting: 0, producers: [] }),
    openPermits: stage.openPermits,
    oldestQueuedMs: oldest ? age(oldest.acceptedAt) : null,
    runningMs: slots.map(({ startedAt }) => age(startedAt)),
  };
}
