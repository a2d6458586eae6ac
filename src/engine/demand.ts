import { check } from '../support/checks.js';
import { List, type Link } from '../support/list.js';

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

/** What a demand needs of its stage. */
interface Room {
  readonly isFull: boolean;
  readonly isEntered: boolean;
  readonly pacer: { step(): boolean };
  run(): void;
  report(name: string, error: unknown): void;
}

/** A place in the line. */
export interface Turn extends Link<Turn> {
  listener: () => boolean | void;
}

/** The line of those who wait for room in one stage. Only the stage's loop serves it. */
export class DemandLine implements Demand {
  revoked = false;
  /** Nobody is served while the stage subscribes, so that merged sources start level. */
  subscribing = false;
  /** Whose turn it is. */
  private current: Turn | undefined = undefined;
  private readonly line = new List<Turn>();
  private readonly stage: Room;

  constructor(stage: Room) {
    this.stage = stage;
  }

  get hasRoom(): boolean {
    return (
      !this.revoked &&
      !this.stage.isFull &&
      (this.current !== undefined || this.line.first === undefined)
    );
  }

  /** Whether the stage is in the middle of its own work, such as calling a handler. */
  get isWorking(): boolean {
    return this.stage.isEntered && this.current === undefined;
  }

  whenRoom(listener: () => boolean | void): () => void {
    const turn: Turn = { previous: undefined, next: undefined, listener };
    this.join(turn);
    return () => {
      this.endTurn(turn, false);
    };
  }

  /** `whenRoom` for a sender that comes often, and keeps its `Turn`. In line, it stays where it is. */
  join(turn: Turn): void {
    if (this.revoked) this.call(turn);
    else if (!this.line.has(turn)) {
      this.line.push(turn);
      if (!this.stage.isFull) this.stage.run();
    }
  }

  /** Gives the first in line its turn. There must be room. */
  serve(): boolean {
    const turn = this.line.first;
    if (turn === undefined || this.subscribing || !this.stage.pacer.step()) return false;
    this.current = turn;
    const again = this.call(turn);
    this.current = undefined;
    // A source that is alone in the line just stays there.
    if (!again || turn.next !== undefined || this.revoked) this.endTurn(turn, again);
    return true;
  }

  revoke(): void {
    this.revoked = true;
    for (const turn of this.line.toArray()) if (turn !== this.current) this.endTurn(turn, true);
  }

  private endTurn(turn: Turn, again: boolean): void {
    if (!this.line.has(turn)) return;
    this.line.remove(turn);
    if (again && this.revoked) this.call(turn);
    else if (again) this.line.push(turn);
  }

  private call(turn: Turn): boolean {
    try {
      const { listener } = turn;
      return listener() === true;
    } catch (error) {
      this.stage.report('whenRoom', error);
      return false;
    }
  }
}

/** The demand of the stage that is subscribing to its source right now. */
let published: Demand | undefined;

/** Publishes a demand, or hides the current one, and returns what to restore afterwards. */
export function publish(demand: Demand | undefined): Demand | undefined {
  const outer = published;
  if (outer !== demand) published = demand;
  return outer;
}

/** Runs `work` while `demand`, or none, is published. */
export function publishing<R>(demand: Demand | undefined, work: () => R): R {
  const outer = publish(demand);
  try {
    return work();
  } finally {
    publish(outer);
  }
}

/** Resolves a `demand` option at subscription: the given one, none for `null`, else the published. */
export function bindDemand(option?: Demand | null): Demand | undefined {
  return option === undefined ? published : (option ?? undefined);
}

export function checkDemand(demand: Demand | null | undefined): void {
  check(demand == null || typeof demand.whenRoom === 'function', 'demand', 'a Demand', demand);
}
