import { setImmediate } from 'node:timers/promises';
import FakeTimers from '@sinonjs/fake-timers';

/** Taken now, because installing a clock may replace it in its module too. */
const realTurn = setImmediate;

/** Fake timers that control `performance` as well as `Date`. */
export const installClock = () =>
  FakeTimers.withGlobal(globalThis).install({
    now: 1_700_000_000_000,
    toFake: ['Date', 'performance', 'setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'],
    shouldClearNativeTimers: true,
  });

/**
 * Puts a file's tests on a fake clock on which work can take time. As on a real event loop, a timer
 * that falls due during that work fires late, once the work and its promises are over.
 */
export function useCpuClock() {
  let clock;
  beforeEach(() => {
    clock = installClock();
    // Left alone, fake-timers would set the time back to fire a late timer.
    let time = clock.now;
    Object.defineProperty(clock, 'now', {
      get: () => time,
      set: (next) => (time = Math.max(time, next)),
    });
  });
  afterEach(() => clock.uninstall());
  return {
    /** Stands for `ms` of computing. */
    spend: (ms: number) => void (clock.now += ms),
    timers: () => clock.countTimers(),
    /** Fires timers one by one until `isOver`. Fails if they run out first. */
    async runUntil(isOver: () => unknown) {
      for (await realTurn(); !isOver(); await realTurn()) {
        if (clock.countTimers() === 0) throw new Error('Stalled: no timer is left.');
        clock.next();
      }
    },
  };
}

export const numbers = (count: number) => Array.from({ length: count }, (_, index) => index);
