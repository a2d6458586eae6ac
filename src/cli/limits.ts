import type { StageSnapshot } from '../shutdown/snapshot.js';
import { describeHolds } from '../shutdown/waiting-on.js';
import { duration } from './duration.js';

/** A line for each name whose stages have a limit to show, or are held back. */
export function describeLimits(stages: StageSnapshot[]): string[] {
  const groups = new Map<string, StageSnapshot[]>();
  for (const stage of stages) {
    const group = groups.get(stage.name) ?? [];
    group.push(stage);
    groups.set(stage.name, group);
  }
  return [...groups].flatMap(([name, group]) => {
    const parts = describeGroup(group);
    return parts.length > 0 ? [`${name}: ${parts.join(', ')}`] : [];
  });
}

function describeGroup(stages: StageSnapshot[]): string[] {
  const sum = (key: 'concurrency' | 'backingOff'): number =>
    stages.reduce((total, stage) => total + (stage[key] ?? 0), 0);
  const concurrency = sum('concurrency');
  const limits = new Map<string, number>();
  for (const { limit, perMs, weighted, shared } of stages.flatMap(({ rates }) => rates ?? [])) {
    const unit = `${weighted ? 'in cost ' : ''}per ${duration(perMs)}${shared ? ' (shared)' : ''}`;
    // Stages of one name are made by the same code, and so share the same limit.
    limits.set(unit, limit + (shared ? 0 : (limits.get(unit) ?? 0)));
  }
  return [
    ...(concurrency > 0 ? [`concurrency ${concurrency}`] : []),
    ...[...limits].map(([unit, limit]) => `rate ${limit} ${unit}`),
    ...describeHolds({
      backingOff: sum('backingOff'),
      paused: stages.some(({ paused }) => paused),
      breakerOpen: stages.some(({ breakerOpen }) => breakerOpen),
      waitingFor: [...new Set(stages.flatMap(({ waitingFor }) => waitingFor ?? []))],
    }),
  ];
}
