import type * as RxDrain from 'rx-drain';
import { Clock } from './clock.js';
import { mix } from './random.js';
import type { Action, Callback, Place, Scenario } from './scenario.js';

/** The public API, or a faulty copy of it. */
export type Library = typeof RxDrain;

/** An item enters one stage, or the branches of one broadcast: a handler's results are new items. */
export interface Item {
  id: number;
  key: number;
  topic: number;
  bytes: number;
  priority: number;
}

export interface Violation {
  /** The short name of the promise that was broken. */
  rule: string;
  detail: string;
}

/** A part of the oracle that has something to verify at these moments. */
export interface Auditor {
  /** Nothing more will happen until time moves on. */
  atRest?(): void;
  /** Everything has been stopped, and no timer is left. */
  atEnd?(): void;
}

/** The errors that a scenario throws on purpose. */
export class PlannedError extends Error {
  constructor(readonly id: number) {
    super(`planned error ${id}`);
  }
}

const CODES = /^(DRAIN_(TIMEOUT|ABORTED)|HANDLER_TIMEOUT|QUEUE_(FULL|CLOSED)|ITEM_TOO_LARGE)$/;

/** Whether it is the scenario's own error, or one with which the library stops or refuses. */
export function isExpected(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isExpected);
  return error instanceof PlannedError || CODES.test((error as { code?: string })?.code ?? '');
}

/** What all parts of one play share. */
export class World {
  readonly clock = new Clock();
  readonly violations: Violation[] = [];
  readonly auditors: Auditor[] = [];
  readonly actions: Partial<Record<Action, () => void>> = {};
  /** Each `steer` action takes the next of these. */
  readonly steps: (() => void)[] = [];
  /** The moment at which a teardown last called back into the library. */
  teardownActedAt = 0;
  private readonly calls = new Map<Place, number>();
  /** The results of jobs that were started from inside a callback. */
  readonly unpaced = new Set<Item>();
  /** How many actions are under way that a callback began. */
  reentries = 0;
  private actionsUnderWay = 0;
  private stopsFrom = Infinity;
  private moments = 0;
  private items = 0;
  private errors = 0;

  /** @param trace - Gets a line for each thing that happens. */
  constructor(
    readonly library: Library,
    readonly scenario: Scenario,
    private readonly trace?: string[],
  ) {}

  hasCheckpoints = false;

  /** Nothing has happened yet that could excuse an interruption. */
  get isCalm() {
    return this.clock.now < this.stopsFrom;
  }

  /** From then on, work may be interrupted and handed back. */
  expectStop(inMs = 0) {
    this.stopsFrom = Math.min(this.stopsFrom, this.clock.now + inMs);
  }

  /** Orders what happens, even within one turn. */
  moment() {
    return ++this.moments;
  }

  item(): Item {
    const id = ++this.items;
    const bits = mix(id + this.scenario.salt * 1_000);
    const pick = (shift: number, choices: number) => (bits >>> shift) % choices;
    return { id, key: pick(0, 3), topic: pick(4, 4), bytes: 1 + pick(8, 4), priority: pick(16, 3) };
  }

  error() {
    return new PlannedError(++this.errors);
  }

  signalIn(ms: number) {
    const controller = new AbortController();
    this.clock.after(ms, () => controller.abort(this.error()));
    return controller.signal;
  }

  act(action: Action) {
    this.note('program', action);
    this.actionsUnderWay++;
    // From inside a callback, the library would take its own exception for the callback's.
    this.guard(() => this.actions[action]?.());
    this.actionsUnderWay--;
  }

  /** The library has called the program, which may now call back in. */
  inside(callback: Callback) {
    this.reach(callback, callback);
    this.reach('any callback', callback);
    if (this.actionsUnderWay > 0) this.reach('any callback of an action', callback);
  }

  guard(work: () => void) {
    try {
      work();
    } catch (error) {
      this.unexpected(error);
    }
  }

  readonly unexpected = (error: unknown) => {
    this.broke('unhandled error', String((error as Error | undefined)?.stack ?? error));
  };

  note(who: string, what: string, ...items: Item[]) {
    this.trace?.push(`${String(this.clock.now).padStart(4)} ms  ${who}: ${what} ${names(items)}`);
  }

  /** Records it and goes on, since an exception would be caught by the code under test. */
  broke(rule: string, detail: string) {
    this.note('BROKEN', `${rule}: ${detail}`);
    this.violations.push({ rule, detail });
  }

  private reach(place: Place, callback: Callback) {
    const nth = (this.calls.get(place) ?? 0) + 1;
    this.calls.set(place, nth);
    for (const event of this.scenario.events) {
      if (!('inside' in event) || event.inside !== place || event.nth !== nth) continue;
      this.note('program', `is inside ${callback}`);
      if (callback === 'teardown') this.teardownActedAt = this.moment();
      this.reentries++;
      this.act(event.action);
      this.reentries--;
    }
  }
}

export const names = (items: readonly unknown[]) =>
  items.map((item) => `#${(item as Item | undefined)?.id}`).join(' ');
