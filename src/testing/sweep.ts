import type { ObservableInput } from 'rxjs';
import {
  checkChoice,
  checkCount,
  checkDuration,
  checkOptional,
  checkType,
} from '../support/checks.js';
import type { Shutdown, ShutdownOptions } from '../shutdown/shutdown.js';
import { ShutdownTestError } from './errors.js';
import { explain } from './explain.js';
import { withHeldWarnings } from './held-warnings.js';
import { momentsOf, type Moment } from './moment.js';
import type { Probe } from './probe.js';
import { MAX_EVENTS, Run, type Build } from './run.js';
import { show } from './show.js';
import { Suspicions } from './suspicions.js';
import { describeTimers, judge } from './verdict.js';
import type { VirtualClock } from './virtual-clock.js';

/** What each run of a sweep builds its pipeline from. */
export interface SweepContext {
  shutdown: Shutdown;
  probe: Probe;
}

/** The options of each run's `Shutdown`, and what to try. */
export interface SweepOptions extends ShutdownOptions {
  /** Also forces the stop at each moment, and halfway through each drain. */
  force?: boolean;
  /** Fails an unforced run that hands back anything but a dead letter, or is not `ok`. */
  requireDrain?: boolean;
  /** Tries no stop later than this. An endless source needs it. */
  horizonMs?: number;
  /** Gives the id of an item that a stage hands back, if no probe's function can read it. */
  idOf?(item: unknown): unknown;
  /** Makes only this run, which a `SweepError` names. */
  replay?: Moment;
}

const OPTIONS = [
  ...['graceMs', 'cleanupMs', 'phaseLimitsMs', 'logger'],
  ...['force', 'requireDrain', 'horizonMs', 'idOf', 'replay'],
];

/**
 * Builds a pipeline afresh, again and again, and in virtual time requests its shutdown before, at
 * and after each moment when anything happens. In every run, whatever entered must finish once or
 * be handed back, the pipeline must end by its deadline, and nothing may be left running.
 *
 * A likely mistake that loses nothing, such as a source with no `takeUntil`, is printed as a warning,
 * once for the sweep.
 *
 * It needs `@sinonjs/fake-timers`, and restores the real timers when it settles.
 *
 * @param build - Returns the pipeline or a promise of its end, or nothing if it spawns its work. It
 * must act the same each time, and do no real I/O.
 * @returns A promise that rejects with a `SweepError` for the earliest run that fails.
 *
 * @example
 * ```ts
 * await sweepShutdown(
 *   ({ shutdown, probe }) =>
 *     orders$.pipe(
 *       takeUntil(shutdown.requested$),
 *       probe.entered(),
 *       boundedConcatMap(save, { capacity: 8, shutdown }),
 *       probe.finished(),
 *     ),
 *   { graceMs: 500, requireDrain: true },
 * );
 * ```
 */
export async function sweepShutdown(
  build: (context: SweepContext) => ObservableInput<unknown> | void,
  options: SweepOptions = {},
): Promise<void> {
  checkType('build', build, 'function');
  checkSweepOptions(options);
  return withHeldWarnings((clock) => sweep(clock, build, options));
}

async function sweep(clock: VirtualClock, build: Build, options: SweepOptions): Promise<void> {
  const { force, requireDrain = false, horizonMs, replay } = options;
  let hasFinished = false as boolean;
  const attempt = async (moment: Moment, suspicions?: Suspicions): Promise<Run> => {
    const run = new Run(clock, options);
    await run.stopAt(build, moment);
    suspicions?.examine(run, moment);
    const verdict = judge(run, requireDrain && moment.forceAfterMs === undefined);
    if (verdict.faults.length > 0) throw explain(run, moment, verdict);
    hasFinished ||= verdict.hasFinished;
    return run;
  };
  if (replay) return void (await attempt(replay));

  const unstopped = new Run(clock, options);
  await unstopped.explore(build, horizonMs);
  if (unstopped.isEndless) throw endless(unstopped, horizonMs);
  const suspicions = new Suspicions(unstopped);
  let last = unstopped;
  for (const moment of momentsOf(unstopped.steps)) {
    last = await attempt(moment, suspicions);
    if (!force) continue;
    const halfwayMs = Math.floor((Math.min(last.stoppedAt, last.deadline) - moment.atMs) / 2);
    await attempt({ ...moment, forceAfterMs: 0 });
    if (halfwayMs > 0) await attempt({ ...moment, forceAfterMs: halfwayMs });
  }
  if (!hasFinished) throw nothingProbed(last, horizonMs);
  suspicions.conclude();
}

function checkSweepOptions(options: SweepOptions): void {
  checkType('options', options, 'object');
  const { force, requireDrain, horizonMs, idOf, replay } = options;
  for (const key of Object.keys(options)) checkChoice('A key of options', key, OPTIONS);
  checkOptional('boolean', { force, requireDrain });
  checkOptional('function', { idOf });
  checkOptional('object', { replay });
  if (horizonMs !== undefined) checkDuration('horizonMs', horizonMs);
  if (!replay) return;
  checkDuration('replay.atMs', replay.atMs);
  if (replay.step !== undefined) checkCount('replay.step', replay.step, 0);
  if (replay.forceAfterMs !== undefined) checkDuration('replay.forceAfterMs', replay.forceAfterMs);
}

function endless({ steps, leftTimers }: Run, horizonMs: number | undefined): Error {
  const lastMs = Math.max(...steps.keys(), 0);
  const timers = leftTimers.length > 0 ? `, with ${describeTimers(leftTimers)} to come` : '';
  const advice =
    lastMs === 0
      ? 'No time passes in it: use fewer items, or let the source or the handler take time.'
      : `${horizonMs === undefined ? 'Set' : 'Lower'} horizonMs, the latest time at which to stop it.`;
  return new ShutdownTestError(
    'ENDLESS',
    `The pipeline was still going after ${MAX_EVENTS} events, at ${lastMs} ms${timers}. ${advice}`,
  );
}

function nothingProbed({ end }: Run, horizonMs: number | undefined): Error {
  const failure = end?.failure;
  return new ShutdownTestError(
    'NOTHING_PROBED',
    'No item finished in any run, so the sweep shows nothing. It needs probe.entered() and ' +
      'probe.finished(), a source that each run can read afresh, and no real I/O. A timer ' +
      'function that was saved earlier, such as promisify(setTimeout), is real too.' +
      (horizonMs === undefined ? '' : ' Does any item enter before horizonMs?') +
      (failure ? ` The pipeline failed with ${show(failure.error)}` : ''),
    failure && { cause: failure.error },
  );
}
