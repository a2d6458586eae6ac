import { isDrainError } from '../support/errors.js';
import type { Counts } from '../engine/ledger.js';
import { printable, summarize } from './printable.js';
import type { Problem, ShutdownReport, StageReport } from './report.js';

const OUTCOMES = { drained: 'drained in', 'timed-out': 'timed out after', forced: 'forced after' };
const STATES = { failed: 'failed', aborted: 'was aborted', open: 'was still open' };

/** Prints a report for people: counts, names and error messages, never the contents of items. */
export function formatReport(report: ShutdownReport): string {
  const { outcome, ok, durationMs, reason, totals, stages, problems } = report;
  const cause = reason === undefined ? '' : ` (${summarize(reason)})`;
  const phases = report.phases
    .filter((phase) => phase.durationMs > 0)
    .map((phase) => `${phase.name} ${phase.durationMs} ms`);
  return [
    `Shutdown${cause} ${OUTCOMES[outcome]} ${durationMs} ms: ${ok ? 'ok' : 'NOT OK'}`,
    `items: ${formatCounts(totals)}`,
    ...stages.flatMap(formatStage),
    ...(phases.length > 0 ? [`phases: ${phases.join(', ')}`] : []),
    ...problems.map(formatProblem),
  ].join('\n  ');
}

function formatCounts(counts: Counts): string {
  const notable = (['failed', 'dropped', 'abandoned', 'refused'] as const).filter(
    (key) => counts[key] > 0,
  );
  return (['accepted', 'completed', ...notable] as const)
    .map((key) => `${counts[key]} ${key}`)
    .join(', ');
}

function formatStage(stage: StageReport): string[] {
  const lines = [`stage ${printable(stage.name)}: ${formatCounts(stage)}`];
  const states = new Map<string, number>();
  const errors = new Set(stage.errors);
  for (const abandoned of stage.abandonedItems) {
    states.set(abandoned.state, (states.get(abandoned.state) ?? 0) + 1);
    if (abandoned.state === 'failed') errors.add(abandoned.error);
  }
  const handedBack = [...states].map(([state, count]) => `${count} ${state}`);
  if (handedBack.length > 0) lines.push(`  handed back: ${handedBack.join(', ')}`);
  if (stage.openPermits > 0) lines.push(`  permits left open: ${stage.openPermits}`);
  return [...lines, ...[...errors].map((error) => `  error: ${summarize(error)}`)];
}

function formatProblem({ kind, name, state, error }: Problem): string {
  const saysMore = state === 'failed' || (state === 'aborted' && !isDrainError(error));
  const detail = saysMore ? `: ${summarize(error)}` : '';
  return `${kind} ${printable(name)} ${STATES[state]}${detail}`;
}
