import { TestScheduler } from 'rxjs/testing';
import type { Shutdown } from '../shutdown/shutdown.js';
import { checkType } from '../support/checks.js';
import { compare } from './compare.js';
import { ShutdownTestError } from './errors.js';
import { HeldWarnings, withHeldWarnings } from './held-warnings.js';
import { checkMarbles, type MarbleContext, type ShutdownMarbles } from './lanes.js';
import { MarbleRun } from './marble-run.js';
import { refusingAsync, refusingRealIo } from './real-time.js';

const MAX_TIMERS = 100_000;
/** Many marble tests play one pipeline, so each warning is printed once between them. */
const printed = new Set<string>();

/**
 * Builds a pipeline, plays the input lanes to it in RxJS's virtual time, and throws unless the other
 * lanes and the report are as stated. One character is one millisecond.
 *
 * Promises and `setTimeout` never run in that time, so it throws if the pipeline waits for one:
 * use `expectShutdownAsync` then. It neither runs nor notices `process.nextTick` and I/O callbacks.
 *
 * @param main - What `runJob` takes: it returns the pipeline, or nothing if it spawns its work.
 *
 * @example
 * ```ts
 * expectShutdown(
 *   ({ shutdown, source$, work }) =>
 *     source$.pipe(takeUntil(shutdown.requested$), boundedConcatMap(work, { capacity: 2 })),
 *   {
 *     graceMs: 5,
 *     source: '   abc',
 *     work: '     -----|',
 *     stop: '     ---r',
 *     completed: '-----a',
 *     abandoned: '--------(bc)',
 *     report: { outcome: 'timed-out' },
 *   },
 * );
 * ```
 */
export function expectShutdown<T = string, R = unknown>(
  main: (shutdown: Shutdown & MarbleContext<T>) => unknown,
  marbles: ShutdownMarbles<T, R>,
): void {
  const run = makeRun(main, marbles);
  const scheduler = new TestScheduler(() => {});
  const held = new HeldWarnings(printed);
  try {
    refusingAsync(() =>
      scheduler.run(() => {
        try {
          run.start(main);
          for (let fired = 0; scheduler.actions[0]; fired++) {
            if (fired > MAX_TIMERS) throw endless();
            scheduler.maxFrames = scheduler.actions[0].delay;
            scheduler.flush();
          }
        } finally {
          scheduler.maxFrames = -1;
        }
      }),
    );
  } finally {
    held.release();
  }
  compare(run);
}

/**
 * `expectShutdown` for pipelines with promises, async generators or `setTimeout`. A promise takes no
 * time of its own. It needs `@sinonjs/fake-timers`, and restores the real timers when it settles.
 *
 * If a repeating `interval` ties with another timer, this fires the one that was armed first, and
 * `expectShutdown` the one that was made first. Lanes are not affected.
 */
export async function expectShutdownAsync<T = string, R = unknown>(
  main: (shutdown: Shutdown & MarbleContext<T>) => unknown,
  marbles: ShutdownMarbles<T, R>,
): Promise<void> {
  const run = makeRun(main, marbles);
  await withHeldWarnings(
    (clock) =>
      refusingRealIo(async () => {
        let fired = 0;
        run.start(main);
        await clock.run(undefined, (failure) => {
          if (failure) throw failure.error;
          if (++fired > MAX_TIMERS) throw endless();
          return true;
        });
      }),
    printed,
  );
  compare(run);
}

function makeRun<T>(main: unknown, marbles: ShutdownMarbles<T>): MarbleRun<T> {
  checkType('main', main, 'function');
  checkMarbles(marbles);
  return new MarbleRun(marbles);
}

function endless(): Error {
  return new ShutdownTestError(
    'ENDLESS',
    `The test was still going after ${MAX_TIMERS} timers. Add a stop lane, or end the interval ` +
      'that outlives the shutdown.',
  );
}
