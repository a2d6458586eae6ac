/*
 * Virtual time for promises, on @sinonjs/fake-timers.
 *
 * Invariants:
 * - Timers fire one at a time, and all promise work that can be done is done before the next.
 * - A zero delay takes no time, as under `TestScheduler`.
 * - Real timers are back when `withVirtualClock` settles.
 */
import { syncBuiltinESMExports } from 'node:module';
import { setImmediate } from 'node:timers';
import type * as FakeTimers from '@sinonjs/fake-timers';
import { MAX_DELAY_MS } from '../support/checks.js';
import type { Failure } from '../support/errors.js';
import { ShutdownTestError } from './errors.js';
import { callers, spy, type Caller } from './spy.js';

/** Taken now, because installing the clock replaces it in its module too. */
const realImmediate = setImmediate;
const TURNS_PER_LOOP = 16;

/** What fake-timers knows of a timer. */
export interface PendingTimer {
  id: number;
  type: string;
  delay?: number;
  createdAt: number;
  callAt: number;
  /** Its callback, with whoever set it, and whether it proved to be a time limit when it fired. */
  func: { setBy?: Caller | undefined; isLimit?: boolean };
}

type SetTimer = (work: (...args: unknown[]) => void, ...rest: never[]) => unknown;

export class VirtualClock {
  private readonly clock: ReturnType<typeof FakeTimers.install>;
  /** The timer that marks the end of the current `run`. */
  private marker: unknown;
  private firedLast: PendingTimer['func'] = {};

  constructor(clock: ReturnType<typeof FakeTimers.install>) {
    this.clock = clock;
    // While this flag is set, fake-timers makes a zero delay last 1 ms, which would shift deadlines.
    Object.defineProperty(clock, 'duringTick', { get: () => false, set: () => {} });
    // A real timer takes its async context along.
    for (const method of ['setTimeout', 'setInterval'] as const) {
      spy(clock as Record<typeof method, SetTimer>, method, (set) => (work, ...rest) => {
        const caller = callers.getStore();
        const func = (...args: unknown[]): void => {
          this.firedLast = func;
          callers.run(caller, work, ...args);
        };
        func.setBy = caller;
        return set(func, ...rest);
      });
    }
  }

  get now(): number {
    return this.clock.now;
  }

  get pending(): PendingTimer[] {
    // A Map in later versions of fake-timers, a record in earlier ones.
    const { timers = {} } = this.clock as { timers?: object };
    const all: PendingTimer[] =
      timers instanceof Map ? [...timers.values()] : Object.values(timers);
    return all.filter(({ id }) => id !== Number(this.marker));
  }

  /**
   * Marks each timer that settles a contestant of a race, or aborts a signal, as a time limit.
   *
   * @returns The functions that end this.
   */
  findLimits(): (() => void)[] {
    const mark = (): void => void (this.firedLast.isLimit = true);
    return [
      spy(Promise, 'race', (race) => (values: Iterable<unknown>) => {
        const all = [...values];
        for (const each of all) if (each instanceof Promise) each.then(mark, mark);
        return race.call(Promise, all);
      }),
      spy(AbortController.prototype, 'abort', (abort) => {
        return function (this: AbortController, reason) {
          mark();
          abort.call(this, reason);
        };
      }),
    ];
  }

  /** Drops every timer, and goes back to 0. */
  reset(): void {
    this.clock.reset();
  }

  /**
   * Fires timers until millisecond `untilMs` is over or, without one, until there are none.
   *
   * @param fired - Called after each timer, before its promise work. `false` ends the run.
   */
  run(untilMs: number | undefined, fired: (failure?: Failure) => boolean): Promise<void> {
    const clock = this.clock;
    let goesOn = true;
    let isQuiet = false;
    let isMarked = false;
    return eachTurn(() => {
      while (goesOn) {
        if (untilMs !== undefined && !isMarked) {
          const delayMs = Math.min(untilMs - clock.now, MAX_DELAY_MS);
          // A millisecond is over once a marker that was set in it is the next timer to fire.
          isQuiet = delayMs === 0;
          isMarked = true;
          this.marker = clock.setTimeout(() => (isMarked = false), delayMs);
        }
        if (clock.countTimers() === 0) break;
        const failure = this.fireNext();
        if (isMarked || untilMs === undefined) {
          isQuiet = false;
          goesOn = fired(failure);
          return true;
        }
        goesOn = !isQuiet;
      }
      return false;
    });
  }

  private fireNext(): Failure | undefined {
    this.firedLast = {};
    try {
      this.clock.next();
      return undefined;
    } catch (error) {
      return { error };
    }
  }
}

/**
 * Calls `step` until it returns `false`, each time once promises and `nextTick` have nothing left to
 * do. Node drains both between any two immediates, so setting many at once saves a trip round the
 * event loop for each.
 */
function eachTurn(step: () => boolean): Promise<void> {
  return new Promise((resolve, reject) => {
    let ahead = 0;
    let isOver = false;
    const refill = (): void => {
      for (; ahead < TURNS_PER_LOOP; ahead++) realImmediate(turn);
    };
    const turn = (): void => {
      if (isOver) return;
      try {
        isOver = !step();
      } catch (error) {
        isOver = true;
        reject(error);
      }
      if (isOver) resolve();
      else if (--ahead === 0) refill();
    };
    refill();
  });
}

export async function withVirtualClock<R>(work: (clock: VirtualClock) => Promise<R>): Promise<R> {
  const { install } = loadFakeTimers();
  if ('clock' in setTimeout) {
    throw new ShutdownTestError(
      'TIMERS_IN_USE',
      'The timers are fake already. Switch to real timers first, and await one sweep or ' +
        'expectShutdownAsync before starting the next.',
    );
  }
  const installed = install({
    now: 0,
    toFake: [
      ...(['setTimeout', 'setInterval', 'setImmediate', 'Date', 'performance'] as const),
      ...(['clearTimeout', 'clearInterval', 'clearImmediate'] as const),
    ],
    ignoreMissingTimers: true,
    shouldClearNativeTimers: true,
  });
  try {
    // Without this, `import { setTimeout } from 'node:timers/promises'` would keep the real one.
    syncBuiltinESMExports();
    return await work(new VirtualClock(installed));
  } finally {
    installed.uninstall();
    syncBuiltinESMExports();
  }
}

function loadFakeTimers(): typeof FakeTimers {
  const unusable = (why: string, options?: ErrorOptions): Error =>
    new ShutdownTestError(
      'NO_FAKE_TIMERS',
      `sweepShutdown and expectShutdownAsync need @sinonjs/fake-timers${why}. ` +
        'Run: npm install --save-dev @sinonjs/fake-timers@latest',
      options,
    );
  let fakeTimers: typeof FakeTimers;
  let version: string;
  try {
    /* eslint-disable @typescript-eslint/no-require-imports -- Jest needs a flag for import(). */
    fakeTimers = require('@sinonjs/fake-timers');
    version = require('@sinonjs/fake-timers/package.json').version;
    /* eslint-enable @typescript-eslint/no-require-imports */
  } catch (cause) {
    throw unusable(', which could not be loaded', { cause });
  }
  // Older ones leave `node:timers/promises` on the real clock. Jest 29 brings version 10 along.
  if (version.localeCompare('11.3', 'en', { numeric: true }) < 0) {
    throw unusable(` 11.3 or later; this is ${version}`);
  }
  return fakeTimers;
}
