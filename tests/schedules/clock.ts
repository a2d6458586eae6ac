/*
 * Virtual time, cheap enough for a million schedules.
 *
 * Invariants:
 * - Timers fire by due time, and equals in the order in which they were set.
 * - A turn is one timer and every microtask that follows from it, as in Node.
 * - Time moves between turns, and in `burn`.
 */
import { Random } from './random.js';

interface Timer {
  id: number;
  dueAt: number;
  work: () => void;
  everyMs?: number;
  /** The scenario set it. All others are the library's. */
  isOwn?: boolean;
}

const EPOCH = Date.UTC(2030, 0);

export class Clock {
  now = 0;
  turn = 0;
  /** How much of `now` was spent in `burn`, during which no timer could fire. */
  burnt = 0;
  private timers: Timer[] = [];
  private lastId = 0;

  /** Nothing more will happen at this moment. */
  get isAtRest() {
    return (this.timers[0]?.dueAt ?? Infinity) > this.now;
  }

  get isIdle() {
    return this.timers.length === 0;
  }

  get libraryTimers() {
    return this.timers.filter((timer) => !timer.isOwn);
  }

  after(delayMs: number, work: () => void) {
    this.add({ id: ++this.lastId, dueAt: this.now + delayMs, work, isOwn: true });
  }

  sleep(delayMs: number) {
    return new Promise<void>((resolve) => this.after(delayMs, resolve));
  }

  /** Stands for code that keeps the CPU. */
  burn(ms: number) {
    this.now += ms;
    this.burnt += ms;
  }

  fireNext() {
    const timer = this.timers.shift()!;
    this.turn++;
    this.now = Math.max(this.now, timer.dueAt);
    if (timer.everyMs !== undefined) this.add({ ...timer, dueAt: this.now + timer.everyMs });
    timer.work();
  }

  /** Takes over the timers, the clocks and the randomness. @returns What gives them back. */
  install() {
    const start = (work: () => void, delayMs = 0, everyMs?: number) => {
      this.add({ id: ++this.lastId, dueAt: this.now + delayMs, work, everyMs });
      return this.lastId;
    };
    const clear = (id: number) => {
      this.timers = this.timers.filter((timer) => timer.id !== id);
    };
    const random = new Random(0);
    const undo = [
      replace(globalThis, {
        setTimeout: (work: () => void, delayMs?: number) => start(work, delayMs),
        setInterval: (work: () => void, delayMs = 0) => start(work, delayMs, delayMs),
        clearTimeout: clear,
        clearInterval: clear,
      }),
      replace(Date, { now: () => EPOCH + this.now }),
      replace(performance, { now: () => this.now }),
      replace(Math, { random: () => random.next() }),
    ];
    return () => undo.forEach((restore) => restore());
  }

  private add(timer: Timer) {
    let place = this.timers.length;
    while (place > 0 && this.timers[place - 1]!.dueAt > timer.dueAt) place--;
    this.timers.splice(place, 0, timer);
  }
}

/** A moment by which something must be over, not counting CPU time that the program took since. */
export class Deadline {
  private dueAt = Infinity;

  constructor(private readonly clock: Clock) {}

  get lateMs() {
    return this.clock.now - this.clock.burnt - this.dueAt;
  }

  within(ms: number) {
    this.dueAt = Math.min(this.dueAt, this.clock.now - this.clock.burnt + ms);
  }
}

/** A tick that is queued from a microtask runs only when no microtask is left. */
export async function microtasks() {
  await undefined;
  await new Promise((resolve) => process.nextTick(resolve));
}

export function replace(target: object, fakes: Record<string, unknown>) {
  const real = Object.fromEntries(Object.keys(fakes).map((key) => [key, Reflect.get(target, key)]));
  Object.assign(target, fakes);
  return () => void Object.assign(target, real);
}
