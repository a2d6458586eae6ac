import type { StageLog } from './stage-log.js';

/** What each stage is busy with. It must be asked at the deadline, before they are aborted. */
export function deadlineHints(stages: StageLog, deadline: number, graceMs: number): string[] {
  return stages.stages.flatMap(({ name, consumers, counts: { queued, running } }) => {
    const tasks = consumers.flatMap((consumer) => consumer.slots);
    if (tasks.some(({ isBackingOff }) => isBackingOff)) {
      return `"${name}" was waiting to retry at the deadline. Lower its delayMs or maxDelayMs.`;
    }
    const oldest = stages.events.find(
      ({ kind, entry }) => kind === 'started' && tasks.some(({ entries }) => entries === entry),
    );
    if (oldest && deadline - oldest.frame > graceMs / 2) {
      return `A handler of "${name}" had run for ${deadline - oldest.frame} ms. Give it a timeoutMs, or raise graceMs.`;
    }
    if (queued + running === 0) return [];
    return `"${name}" still had ${queued} waiting and ${running} running. Lower its capacity, or raise graceMs.`;
  });
}
