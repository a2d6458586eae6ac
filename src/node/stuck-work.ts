import type { Problem } from '../shutdown/report.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';

type OpenWork = Pick<Problem, 'kind' | 'name'>;

/** The main tasks that have not ended, those of children too. */
export function mainsAtWork(shutdown: Shutdown): OpenWork[] {
  return [...scopeOf(shutdown).walk()]
    .filter(([member]) => member.isMainAtWork)
    .map(([{ kind }, name]) => ({ kind, name }));
}

/**
 * Where work is stuck, given that the event loop has run empty. A source waits for its stage, and a
 * main task for both, so only the first of these is named. An idle stage is not stuck, and nor is a
 * batch that the drain will flush.
 */
export function stuckWork(shutdown: Shutdown): OpenWork[] {
  const { stages, open } = shutdown.snapshot();
  const stuckStages = stages
    .filter(({ running, queued, paused }) => running > 0 || (paused && queued > 0))
    .map(({ name }): OpenWork => ({ kind: 'stage', name }));
  const sources = open.flatMap(({ kind, name }) => (kind === 'source' ? [{ kind, name }] : []));
  return [stuckStages, sources].find((work) => work.length > 0) ?? mainsAtWork(shutdown);
}
