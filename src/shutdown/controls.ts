/* What limits a stage or holds it back, added up over its consumers, for the snapshot and the metrics. */
import { batchOf } from '../engine/entry.js';
import type { RateView, StageView, WaitReason } from '../engine/interfaces.js';

/** `take` and `for await` have no limit, and add nothing. */
export function concurrencyOf({ consumers }: StageView): number {
  const limits = consumers.map(({ concurrency }) => concurrency);
  return limits.reduce((sum, limit) => (limit < Number.MAX_SAFE_INTEGER ? sum + limit : sum), 0);
}

/** A rate that several consumers share is there once. */
export function ratesOf({ consumers }: StageView): RateView[] {
  return [...new Set(consumers.flatMap(({ status }) => status.rates ?? []))];
}

export function waitReasonsOf({ consumers }: StageView): WaitReason[] {
  const reasons = consumers.flatMap(({ status }) => status.waitingFor ?? []);
  if (consumers.some((consumer) => consumer.waitsForNextStage)) reasons.push('next-stage');
  return [...new Set(reasons)];
}

export function countBackingOff({ consumers }: StageView): number {
  const waiting = consumers.flatMap(({ slots: tasks }) =>
    tasks.filter((task) => task.isBackingOff),
  );
  return waiting.reduce((sum, { entries }) => sum + batchOf(entries).length, 0);
}

export function countUnsettled({ consumers }: StageView): number {
  return consumers.flatMap(({ slots: tasks }) => tasks.filter((task) => task.isUnsettled)).length;
}

/** An abort halts a stage just as `pause()` does, and is no pause. */
export function isPaused(stage: StageView, isAborting = false): boolean {
  if (stage.isPaused && !stage.isAborted && !isAborting) return true;
  return stage.consumers.some(({ status }) => status.isPaused);
}

export function isBreakerOpen({ consumers }: StageView): boolean {
  return consumers.some(({ status }) => status.isBreakerOpen);
}
