import type { Counts } from '../engine/ledger.js';
import { printable, summarize, titleOf } from '../support/printable.js';
import type { ItemReport, Problem, ShutdownReport, StageReport } from './report.js';
import { STATES, describeUnlisted, detailOf, errorsOf, periodsOf } from './trouble.js';
import { describeWarning } from './warnings.js';

const OUTCOMES = { drained: 'drained in', 'timed-out': 'timed out after', forced: 'forced after' };

/**
 * Prints a report for people: counts, names, errors and warnings, never the contents of items. Trouble that
 * was over before the request comes last, under its own heading.
 */
export function formatReport(report: ShutdownReport): string {
  const { outcome, durationMs, reason, totals, warnings = [] } = report;
  const { stop, earlier } = periodsOf(report);
  const cause = reason === undefined ? '' : ` (${summarize(reason)})`;
  const phases = report.phases
    .filter((phase) => phase.durationMs > 0)
    .map((phase) => `${phase.name} ${phase.durationMs} ms`);
  const before = [
    ...earlier.stages.flatMap(formatStage),
    ...earlier.problems.map(formatProblem),
    ...earlier.unlisted.map(describeUnlisted),
  ];
  return [
    `Shutdown${cause} ${OUTCOMES[outcome]} ${durationMs} ms: ${formatVerdict(report)}`,
    `items: ${formatCounts(totals)}`,
    ...report.items.map(formatItems),
    ...stop.stages.flatMap(formatStage),
    ...(phases.length > 0 ? [`phases: ${phases.join(', ')}`] : []),
    ...stop.problems.map(formatProblem),
    ...warnings.map((warning) => `warning ${describeWarning(warning)}`),
    ...(before.length > 0 ? ['before the request:', ...before.map((line) => `  ${line}`)] : []),
  ].join('\n  ');
}

function formatVerdict({ ok, drainOk }: ShutdownReport): string {
  if (ok) return 'ok';
  return drainOk ? 'NOT OK before the request, but the stop was clean' : 'NOT OK';
}

function formatCounts(counts: Counts): string {
  const notable = (['failed', 'dropped', 'abandoned', 'refused'] as const).filter(
    (key) => counts[key] > 0,
  );
  return (['accepted', 'completed', ...notable] as const)
    .map((key) => `${counts[key]} ${key}`)
    .join(', ');
}

export function formatItems(items: ItemReport): string {
  const { name, accepted, done, failed, handedBack, unacknowledged, retried } = items;
  const others = Object.entries({
    failed,
    'handed back': handedBack,
    unacknowledged,
    retries: retried,
  });
  const notable = others.flatMap(([label, count]) => (count > 0 ? [`, ${count} ${label}`] : []));
  return `${accepted} ${printable(name)}: ${done} done${notable.join('')}`;
}

function formatStage(stage: StageReport): string[] {
  const lines = [`${titleOf('stage', stage.name)}: ${formatCounts(stage)}`];
  const states = new Map<string, number>();
  for (const { state } of stage.abandonedItems) states.set(state, (states.get(state) ?? 0) + 1);
  const handedBack = [...states].map(([state, count]) => `${count} ${state}`);
  if (handedBack.length > 0) lines.push(`  handed back: ${handedBack.join(', ')}`);
  else if (stage.handedBack) lines.push('  handed back: to onAbandon');
  if (stage.openPermits > 0) lines.push(`  permits left open: ${stage.openPermits}`);
  return [...lines, ...errorsOf(stage).map((error) => `  error: ${summarize(error)}`)];
}

function formatProblem(problem: Problem): string {
  return `${titleOf(problem.kind, problem.name)} ${STATES[problem.state]}${detailOf(problem)}`;
}
