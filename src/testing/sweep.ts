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
import { checkRun, describeTimers, failuresInDrain, stopFailureFault } from './rules.js';
import { show } from './show.js';
import { MAX_EVENTS, SweepRun, type Main } from './sweep-run.js';
import type { VirtualClock } from './virtual-clock.js';

/** What a sweep adds to the `Shutdown` that it gives to the program. */
export interface SweepContext {
  shutdown: Shutdown;
  probe: Probe;
}

/** The options of each run's `Shutdown`, and what to try. */
export interface SweepOptions extends ShutdownOptions {
  /** Also forces the stop at each moment, and halfway through each drain. */
  force?: boolean;
  /**
   * Fails an unforced run that is not `ok`, or hands back anything but a dead letter or what
   * `drain: 'running'` returns. Without it, a run may miss its deadline, as long as more than the
   * report takes its items back. With `false`, the report is enough: use that if the program saves
   * the report's items itself.
   */
  requireDrain?: boolean;
  /** Tries no stop later than this. An endless source, a heartbeat or a store that polls needs it. */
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
 * Runs a program afresh, again and again, and in virtual time requests its shutdown before, at and
 * after each moment when anything happens. In every run, whatever entered must finish once or be
 * handed back before the shutdown ends, as the process would then. Nothing may be left running.
 *
 * It needs `@sinonjs/fake-timers`, and restores the real timers when it settles. Its cost grows with
 * the square of the timers and probe calls, and it gives up at 10,000 of them.
 *
 * @param main - What `runJob` or `runService` takes. It must act the same each time, and do no real
 * I/O. Unlike under `runJob`, it may await `shutdown.done`, to make an assertion in every run.
 * Without the probe, the sweep follows the items that stages accept.
 * @returns A promise that rejects with a `SweepError` for the earliest run that fails.
 *
 * @example
 * ```ts
 * await sweepShutdown(
 *   ({ shutdown, probe }) =>
 *     orders$.pipe(
 *       takeUntil(shutdown.requested$),
 *       probe.entered(),
 *       boundedConcatMap(save, { capacity: 8 }),
 *       probe.finished(),
 *     ),
 *   { graceMs: 500, requireDrain: true },
 * );
 * ```
 */
export async function sweepShutdown(
  main: (shutdown: Shutdown & SweepContext) => unknown,
  options: SweepOptions = {},
): Promise<void> {
  checkType('main', main, 'function');
  checkSweepOptions(options);
  return withHeldWarnings((clock) => sweep(clock, main, options));
}

async function sweep(clock: VirtualClock, main: Main, options: SweepOptions): Promise<void> {
  const { force, requireDrain, horizonMs, replay } = options;
  let explored: SweepRun | undefined;
  let hasFinished = false as boolean;
  const unstopped = async (): Promise<SweepRun> => {
    if (!explored) await (explored = new SweepRun(clock, options)).explore(main, horizonMs);
    return explored;
  };
  const attempt = async (moment: Moment): Promise<SweepRun> => {
    const run = new SweepRun(clock, options);
    await run.stopAt(main, moment);
    const findings = checkRun(run, moment.forceAfterMs !== undefined, requireDrain);
    const { faults, events } = findings;
    const failure = failuresInDrain(run).length > 0 && stopFailureFault(run, await unstopped());
    if (failure) faults.unshift(failure);
    if (faults.length > 0) throw explain(run, moment, findings);
    hasFinished ||= run.items.isProbed
      ? events.some(({ kind }) => kind === 'finished')
      : run.stages.events.some(({ kind }) => kind === 'completed');
    return run;
  };
  if (replay) return void (await attempt(replay));

  let last = await unstopped();
  if (last.isEndless) throw endless(last, horizonMs);
  for (const moment of momentsOf(last.steps)) {
    last = await attempt(moment);
    if (!force) continue;
    const halfwayMs = Math.floor((Math.min(last.stoppedAt, last.deadline) - moment.atMs) / 2);
    await attempt({ ...moment, forceAfterMs: 0 });
    if (halfwayMs > 0) await attempt({ ...moment, forceAfterMs: halfwayMs });
  }
  if (!hasFinished) throw nothingProbed(last, horizonMs);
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

function endless({ steps, leftTimers }: SweepRun, horizonMs: number | undefined): Error {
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

function nothingProbed({ end }: SweepRun, horizonMs: number | undefined): Error {
  const failure = end?.failure;
  return new ShutdownTestError(
    'NOTHING_PROBED',
    'No item finished in any run, so the sweep shows nothing. It needs a stage or both ends ' +
      'of the probe, a source that each run can read afresh, and no real I/O. A timer ' +
      'function that was saved earlier, such as promisify(setTimeout), is real too.' +
      (horizonMs === undefined ? '' : ' Does any item enter before horizonMs?') +
      (failure ? ` The pipeline failed with ${show(failure.error)}` : ''),
    failure && { cause: failure.error },
  );
}
