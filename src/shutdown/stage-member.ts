import type { Stoppable } from '../engine/interfaces.js';
import { countUnsettled } from './controls.js';
import type { Member, MemberScope } from './member.js';
import type { StageReport } from './report.js';

export function stageMember(scope: MemberScope, stage: Stoppable): Member {
  return {
    kind: 'stage',
    name: stage.name,
    phase: 'consumers',
    stage,
    halt() {
      stage.halt();
      reportHoldUps(stage, scope);
    },
    abort: (error) => stage.abort(error),
    giveUp: () => stage.giveUp(),
  };
}

/** Names what has kept a stage from draining, beside the time that its handlers take. */
export function reportHoldUps(stage: Stoppable, scope: MemberScope): void {
  const { name, intake, consumers } = stage;
  const blocked = intake?.blocked?.() ?? [];
  for (const producer of intake?.senders?.().producers ?? []) {
    if (blocked.includes(producer)) continue;
    scope.addProblem({ kind: 'producer', name: `${name}/${producer}`, state: 'open' });
  }
  if (blocked.length > 0) {
    const tasks = [...new Set(consumers.flatMap(({ taskName }) => taskName ?? []))].join(', ');
    const why = consumers.length > 0 ? 'Its consumer is behind' : 'It has no consumer';
    const error = new Error(`${why}, so "${blocked[0]}" still waited for room in "${name}".`);
    scope.addProblem({ kind: 'consumer', name: tasks || name, state: 'aborted', error });
  }
  if (countUnsettled(stage) > 0) {
    scope.advise({
      code: 'UNSETTLED_JOB',
      message: `A job of "${name}" had been neither run nor settled. Subscribe to each job's run, or call its done or fail.`,
    });
  }
}

export function stageReport(stage: Stoppable): StageReport {
  return {
    name: stage.name,
    ...stage.counts,
    abandonedItems: [...stage.leftovers.reported],
    handedBack: stage.leftovers.count > 0,
    errors: [...stage.errors],
    openPermits: stage.openPermits,
  };
}
