import type { Stage } from '../engine/stage.js';
import type { Member, Roster } from './member.js';
import type { StageReport } from './report.js';

export function stageMember(scope: Roster, stage: Stage<unknown>): Member {
  return {
    kind: 'stage',
    name: stage.name,
    phase: 'consumers',
    stage,
    halt() {
      stage.holds++;
      reportProducers(stage, scope);
    },
    abort: (error) => stage.abort(error),
    giveUp() {
      for (const handBack of stage.handBacks) {
        if (!handBack.giveUp()) continue;
        scope.addProblem({ kind: 'callback', name: `${stage.name}/onAbandon`, state: 'open' });
      }
      stage.end();
    },
  };
}

export function reportProducers(stage: Stage<unknown>, scope: Roster): void {
  for (const producer of stage.intake?.senders?.().producers ?? []) {
    scope.addProblem({ kind: 'producer', name: `${stage.name}/${producer}`, state: 'open' });
  }
}

export function stageReport(stage: Stage<unknown>): StageReport {
  return {
    name: stage.name,
    ...stage.ledger.counts,
    abandonedItems: [...stage.abandoned],
    errors: stage.errors,
    openPermits: stage.ledger.reserved,
  };
}
