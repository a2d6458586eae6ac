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
  const limitByWindow = new Map<number, number>();
  for (const { limit, perMs } of stages.flatMap(({ rates }) => rates ?? [])) {
    limitByWindow.set(perMs, (limitByWindow.get(perMs) ?? 0) + limit);
  }
  return [
    ...(concurrency > 0 ? [`concurrency ${concurrency}`] : []),
    ...[...limitByWindow].map(([perMs, limit]) => `rate ${limit} per ${duration(perMs)}`),
    ...describeHolds({
      backingOff: sum('backingOff'),
      paused: stages.some(({ paused }) => paused),
      breakerOpen: stages.some(({ breakerOpen }) => breakerOpen),
    }),
  ];
}
