import type { Unsubscribable } from 'rxjs';
import { check } from '../support/checks.js';
import { attend } from '../support/user-code.js';
import { printable, summarize, titleOf } from '../support/printable.js';
import type { Problem, ShutdownReport, StageReport } from './report.js';
import type { Scope } from './scope.js';
import { takeSnapshot } from './snapshot.js';
import { describeUnlisted, detailOf, errorsOf, periodsOf, type Period } from './trouble.js';
import { isToldAtOnce } from './unheard.js';
import { abridge, waitingOn } from './waiting-on.js';

/**
 * Where a `Shutdown` logs. Both pino and the console fit as they are.
 *
 * The messages, with their fields:
 * - `shutdown requested`: `reason`, `graceMs`. `shutdown phase`: `phase`.
 * - `shutdown waiting`, 1, 2, 4… seconds into the drain: `phase`, `timeLeftMs`, `waitingOn`.
 * - `shutdown aborting`: the same, and `error`.
 * - `shutdown done`: `outcome`, `ok`, `durationMs`, `totals`, `items`, `problems` and, unless it is
 *   `ok`, `drainOk`, `duringStop` and `beforeRequest`.
 * - `work failed`: `problem`. `shutdown warning`: `code`, `warning`.
 * - `shutdown observer failed`, once: `error`.
 *
 * A list has up to ten texts, and an error up to 1,000 characters. A child logs its stop only to
 * its own logger, with its name as `child`.
 */
export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

/** A logger that takes each line as one text, as that of NestJS does. */
export interface TextLogger {
  log(line: string): void;
  warn(line: string): void;
}

/** A drain is slow from here on. It is logged each time that its age has doubled. */
const SLOW_MS = 1_000;

export function checkLogger(logger: Logger | TextLogger): Logger {
  const { info, log, warn } = Object(logger) as Partial<Logger & TextLogger>;
  const valid = typeof (info ?? log) === 'function' && typeof warn === 'function';
  check(valid, 'logger', 'an object with the methods warn, and info or log', logger);
  if ('info' in logger) return logger;
  return {
    info: (fields, message) => logger.log(`${message} ${JSON.stringify(fields)}`),
    warn: (fields, message) => logger.warn(`${message} ${JSON.stringify(fields)}`),
  };
}

export function logTo(logger: Logger, scope: Scope): void {
  const owner = scope.parent && { child: printable(scope.name) };
  let timer: Unsubscribable | undefined;
  let hasWarned = false;
  /** What the stop was waiting on when it was cut short. */
  let heldBy: string[] = [];

  const log = (level: keyof Logger, message: string, fields: object): void =>
    attend(
      () => logger[level]({ ...owner, ...fields }, message),
      () => {},
      (error) => scope.warn(error),
    );
  const progress = (): Record<string, unknown> & { waitingOn: string[] } => {
    const snapshot = takeSnapshot(scope);
    const { phase, timeLeftMs } = snapshot;
    return { phase, timeLeftMs, waitingOn: waitingOn(snapshot) };
  };
  const remind = (ageMs: number, delayMs: number): void => {
    if (ageMs + delayMs >= scope.limits.graceMs) return;
    timer = scope.after(delayMs, () => {
      // The next timer is set first, for `stopped` to cancel should the logger end the shutdown.
      remind(ageMs + delayMs, ageMs + delayMs);
      log('info', 'shutdown waiting', progress());
    });
  };

  scope.watch({
    hears: 'everything',
    problem(problem) {
      if (isToldAtOnce(problem)) log('warn', 'work failed', { problem: describe(problem) });
    },
    requested(reason) {
      remind(0, SLOW_MS);
      const cause = reason === undefined ? {} : { reason: summarize(reason) };
      log('info', 'shutdown requested', { ...cause, graceMs: scope.limits.graceMs });
    },
    entered: (phase) => log('info', 'shutdown phase', { phase }),
    aborted(error) {
      timer?.unsubscribe();
      const fields = { error: summarize(error), ...progress() };
      heldBy = fields.waitingOn;
      log('warn', 'shutdown aborting', fields);
    },
    stopped(report) {
      const { outcome, ok, durationMs, totals, items, stages, problems, earlier } = report;
      timer?.unsubscribe();
      const lines = linesOf({ stages, problems, unlisted: earlier.unlisted });
      const fields = {
        outcome,
        ok,
        durationMs,
        totals,
        ...(items.length > 0 && { items }),
        problems: abridge(lines),
      };
      if (ok) log('info', 'shutdown done', fields);
      else log('warn', 'shutdown done', { ...fields, ...explain(report, heldBy) });
    },
    advised({ code, message }, descendant) {
      const child = printable([scope.name, descendant].filter(Boolean).join('/'));
      const fields = { ...(child !== '' && { child }), code, warning: summarize(message) };
      log('warn', 'shutdown warning', fields);
    },
    warned(error) {
      // A broken meter throws for every item, and a broken logger for this very line.
      if (hasWarned) return;
      hasWarned = true;
      log('warn', 'shutdown observer failed', { error: summarize(error) });
    },
  });
}

/** What says why a report is not ok: which trouble belongs to the stop, and which came before. */
function explain(report: ShutdownReport, heldBy: string[]): object {
  const { outcome, drainOk } = report;
  const { stop, earlier } = periodsOf(report);
  const duringStop = abridge(linesOf(stop));
  // A stop can run out of time with no loss to list, as behind a source that never ends.
  if (duringStop.length === 0 && outcome !== 'drained') duringStop.push(outcome, ...heldBy);
  return { drainOk, duringStop, beforeRequest: abridge(linesOf(earlier)) };
}

function linesOf({ stages, problems, unlisted }: Period): string[] {
  return [
    ...stages.flatMap(describeLoss),
    ...problems.map(describe),
    ...unlisted.map(describeUnlisted),
  ];
}

function describeLoss(stage: StageReport): string[] {
  const { name, abandoned, handedBack } = stage;
  const parts = errorsOf(stage)
    .slice(0, 1)
    .map((error) => summarize(error));
  // What a durable queue puts back in a clean stop is abandoned, but not handed back.
  if (handedBack && abandoned > 0) parts.unshift(`${abandoned} abandoned`);
  if (handedBack && parts.length === 0) parts.push('a failed item went to onAbandon');
  return parts.length > 0 ? [`${titleOf('stage', name)}: ${parts.join(', ')}`] : [];
}

function describe(problem: Problem): string {
  const { kind, name, state } = problem;
  return `${titleOf(kind, name)} ${state}${detailOf(problem)}`;
}
