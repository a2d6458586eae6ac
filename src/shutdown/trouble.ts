import { isDrainError } from '../support/errors.js';
import { summarize, titleOf } from '../support/printable.js';
import type { Problem, ShutdownReport, StageReport } from './report.js';

type Earlier = ShutdownReport['earlier'];
export type Unlisted = Earlier['unlisted'][number];

/** A part of a report: what came before the request, or the stop itself. */
export type Period = Earlier;

export const STATES = {
  failed: 'failed',
  aborted: 'was aborted',
  open: 'was still open',
  'handed-back': 'handed back items',
};

export function periodsOf(report: ShutdownReport): { stop: Period; earlier: Period } {
  const { earlier } = report;
  const old = new Set([...earlier.stages, ...earlier.problems]);
  const stages = report.stages.filter((stage) => !old.has(stage));
  const problems = report.problems.filter((problem) => !old.has(problem));
  return { stop: { stages, problems, unlisted: [] }, earlier };
}

/** The distinct errors of a stage and of its failed items. */
export function errorsOf({ errors, abandonedItems }: StageReport): unknown[] {
  const failures = abandonedItems.flatMap((each) => (each.state === 'failed' ? [each.error] : []));
  return [...new Set([...errors, ...failures])];
}

/** A problem's error, unless that only repeats how the shutdown ended. */
export function detailOf({ state, error }: Problem): string {
  const saysMore = state === 'failed' || (state === 'aborted' && !isDrainError(error));
  return saysMore ? `: ${summarize(error)}` : '';
}

export function describeUnlisted({ kind, name, state, count, error }: Unlisted): string {
  const times = count > 1 ? ` ${count} times` : '';
  const detail = error === undefined ? '' : `${count > 1 ? ', last' : ''}: ${summarize(error)}`;
  return `${titleOf(kind, name)} ${STATES[state]}${times}${detail}`;
}
