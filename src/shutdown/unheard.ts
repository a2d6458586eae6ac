/* Prints the trouble that no logger, `onReport` or `ErrorHandler` hears of. */
import { summarize, titleOf } from '../support/printable.js';
import { printError } from '../support/warning.js';
import { formatReport } from './format-report.js';
import type { Problem, ShutdownReport } from './report.js';

/** A callback may fail for every item, so it waits for the report. */
export function isToldAtOnce({ kind, state }: Problem): boolean {
  return state === 'failed' && ['task', 'hook', 'resource', 'shield'].includes(kind);
}

export function printFailure({ kind, name, error }: Problem): void {
  printError(`${titleOf(kind, name)} failed: ${summarize(error, { stack: true })}`);
}

/** @param isTold - Whether a problem has been told already. A report of only those says no more. */
export function printReport(report: ShutdownReport, isTold: (problem: Problem) => boolean): void {
  const { ok, outcome, stages, problems, earlier } = report;
  const hasHandedBack =
    stages.some(({ handedBack }) => handedBack) ||
    earlier.unlisted.some(({ state }) => state !== 'failed');
  const isNews = outcome !== 'drained' || hasHandedBack || !problems.every(isTold);
  if (!ok && isNews) printError(formatReport(report));
}
