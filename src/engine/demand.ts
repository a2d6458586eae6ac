import { check } from '../support/checks.js';
import type { After } from '../support/clock.js';
import { List, type ListNode } from '../support/list.js';
import type { Warning } from '../support/warning.js';
import type { Supervisor } from './supervisor.js';
import type { AckSource } from './ack-source.js';
import type { Acknowledger } from './acknowledger.js';
import { PacedSources } from './paced-sources.js';

/** A stage's word to its sources: whether it has room, and a call when it has. */
export interface Demand {
  /** Whether an item emitted now is accepted without passing a source that waits. */
  readonly hasRoom: boolean;
  /** Whether the stage has stopped taking items, for good. */
  readonly revoked: boolean;
  /**
   * Calls `listener` when there is room and the sources ahead have had their turn, which may be at
   * once, or when the demand is revoked. Emit at most one item in it. Return `true` to get back in
   * line for another turn.
   *
   * @returns A function that leaves the line.
   */
  whenRoom(listener: () => boolean | void): () => void;
}

/** Whatever takes the items: a stage, the slot whose handler returned the source, or a broadcast. */
export interface Room {
  readonly name: string;
  readonly supervisor?: Supervisor | undefined;
  readonly counts?: { readonly accepted: number };
  readonly isFull: boolean;
  /** Whether the room that pushed items have beside a paced source is used up too. */
  readonly isFullTwice?: boolean;
  /** Whether it is in the middle of its own work. */
  readonly isEntered: boolean;
  /** Whether that work is an item's answer, for which no handler waits. */
  readonly isAnswering?: boolean;
  readonly after?: After;
  /** Lets one item start in a spent time slice, for a sender that cannot wait. */
  handOff?(): void;
  /** Whether there is time for a source that has room to go on without a turn. */
  mayWork?(): boolean;
  /** Someone has joined the line. */
  wanted(): void;
  /** Lets no handler start before `work` is over. */
  inside(work: () => void): void;
  report(callback: string, error: unknown): void;
  advise(warning: Warning): void;
}

/** The value of an emission that is a completion. */
export const NOTHING = Symbol();

/** One item on its way through the stock operators before a room. */
export class Emission {
  /** Whether anything that came of it has reached the room. */
  hasArrived = false;
  private deferred: (() => void)[] | undefined = undefined;

  /** @param isPaced - Its sender had waited for room, so all that comes of it is admitted. */
  constructor(
    public value: unknown,
    readonly isPaced: boolean,
    readonly ack?: Acknowledger,
  ) {}

  /** Runs `work` once the emission is over. */
  defer(work: () => void): void {
    (this.deferred ??= []).push(work);
  }

  end(): void {
    if (this.deferred) for (const work of this.deferred) work();
  }
}

let pacedEmissions = 0;

/** Whether the code that runs now does so within a paced emission. Only an error's advice uses it. */
export function isInPacedEmission(): boolean {
  return pacedEmissions > 0;
}

/** A place in the line. */
export interface Turn extends ListNode<Turn> {
  listener: () => boolean | void;
}

export function turnFor(listener: Turn['listener']): Turn {
  return { previous: undefined, next: undefined, listener };
}

/** The line of those who wait for one room. Only the room's owner serves it. */
export class DemandLine implements Demand {
  revoked = false;
  readonly sources = new PacedSources();
  /** The one that is under way, but not while the room works on what has come of it. */
  emission: Emission | undefined = undefined;
  /** The latest value on which an operator threw. `observeOn` may yet pass that error on. */
  rejected: { value: unknown; error: unknown } | undefined = undefined;
  /** Recognises the jobs of a `boundedBuffer` before the room, which must not become its items. */
  isJob: ((value: unknown) => boolean) | undefined = undefined;
  /** The sources upstream whose items want an answer, while they last. */
  ackSources: Set<AckSource> | undefined = undefined;
  private holds = 0;
  /** Whose turn it is. */
  private current: Turn | undefined = undefined;
  /** It has joined again within its turn. */
  private wantsMore = false;
  private readonly line = new List<Turn>();

  constructor(readonly room: Room) {}

  get hasRoom(): boolean {
    const isNext = this.line.first === undefined || this.current !== undefined;
    return isNext && this.holds === 0 && !this.revoked && !this.room.isFull;
  }

  get isWanted(): boolean {
    return this.line.first !== undefined && this.holds === 0;
  }

  get isServing(): boolean {
    return this.current !== undefined;
  }

  /** Gives no source a turn. @returns What ends that. */
  hold(): () => void {
    this.holds++;
    return () => --this.holds === 0 && this.room.wanted();
  }

  expect(source: AckSource): void {
    const sources = (this.ackSources ??= new Set());
    if (!sources.has(source)) source.lifetime.add(() => sources.delete(source));
    if (!source.lifetime.closed) sources.add(source);
  }

  emit(emission: Emission, to: { next(value: never): void }): void {
    const outer = this.emission;
    this.emission = emission;
    if (emission.isPaced) pacedEmissions++;
    try {
      to.next(emission.value as never);
    } finally {
      if (emission.isPaced) pacedEmissions--;
      this.emission = outer;
      emission.end();
    }
  }

  /** Has the room take what has come of an emission. What is sent to it meanwhile is no part of that. */
  arrive<T>(item: T, room: { take(item: T, emission: Emission): void }): void {
    const emission = this.emission as Emission;
    this.emission = undefined;
    room.take(item, emission);
    emission.hasArrived = true;
    this.emission = emission;
  }

  whenRoom(listener: () => boolean | void): () => void {
    const turn = turnFor(listener);
    this.join(turn);
    return () => this.leave(turn);
  }

  /** `whenRoom` for a sender that comes often, and keeps its `Turn`. In line, it stays where it is. */
  join(turn: Turn): void {
    if (turn === this.current) this.wantsMore = true;
    else if (this.revoked) this.call(turn);
    else if (!this.line.has(turn)) {
      this.line.push(turn);
      this.room.wanted();
    }
  }

  leave(turn: Turn, again = false): void {
    if (!this.line.has(turn)) return;
    this.line.remove(turn);
    if (again && this.revoked) this.call(turn);
    else if (again) this.line.push(turn);
  }

  /** Gives the first in line its turn. There must be one, and room for it. */
  serve(): void {
    const turn = this.line.first as Turn;
    this.current = turn;
    const again = this.call(turn) || this.wantsMore;
    this.current = undefined;
    this.wantsMore = false;
    // A source that is alone in the line just stays there.
    if (!again || turn.next !== undefined || this.revoked) this.leave(turn, again);
  }

  revoke(): void {
    this.revoked = true;
    for (const turn of this.line.toArray()) if (turn !== this.current) this.leave(turn, true);
  }

  private call({ listener }: Turn): boolean {
    try {
      return listener() === true;
    } catch (error) {
      this.room.report('whenRoom', error);
      return false;
    }
  }
}

export function checkDemand(demand: Demand | null | undefined): void {
  check(demand == null || typeof demand.whenRoom === 'function', 'demand', 'a Demand', demand);
}
