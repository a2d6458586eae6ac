import type { Stoppable } from '../engine/faces.js';
import type { Member, Roster } from './member.js';
import type { StageReport } from './report.js';

export function stageMember(scope: Roster, stage: Stoppable): Member {
  return {
    kind: 'stage',
    name: stage.name,
    phase: 'consumers',
    stage,
    halt() {
      stage.halt();
      reportProducers(stage, scope);
    },
    abort: (error) => stage.abort(error),
    giveUp: () => stage.giveUp(),
  };
}

export function reportProducers(stage: Stoppable, scope: Roster): void {
  for (const producer of stage.intake?.senders?.().producers ?? []) {
    scope.addProblem({ kind: 'producer', name: `${stage.name}/${producer}`, state: 'open' });
  }
}

export function stageReport(stage: Stoppable): StageReport {
  return {
    name: stage.name,
    ...stage.counts,
    abandonedItems: [...stage.leftovers.reported],
    errors: [...stage.errors],
    openPermits: stage.openPermits,
  };
}
