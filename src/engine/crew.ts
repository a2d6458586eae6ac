import { List, type Link } from '../support/list.js';
import type { ConsumerView } from './faces.js';
import type { HandBack } from './hand-back.js';
import type { Failure } from './relay.js';

/** What a stage needs of a consumer. */
export interface Member<T> extends ConsumerView<T> {
  /** Passes one result on, or starts one item. @param isHome - Its async context is in force. */
  step(isHome: boolean): boolean;
  /** Whether it may have something to do. If not, it will wake by itself. */
  readonly isAlert: boolean;
  /** Nothing is left to start, and nothing more will come. */
  windDown(): void;
  /** Stops, and hands back what it had started. */
  detach(handBack: HandBack<T>): void;
  end(failure: Failure | undefined): void;
}

interface Queued {
  readonly queued: number;
}

interface Seat<T> extends Link<Seat<T>> {
  member: Member<T>;
  bench: List<Seat<T>> | undefined;
}

/** A stage's consumers. They take turns, and those with nothing to do cost nothing. */
export class Crew<T> {
  /** The member, if there is exactly one. */
  only: Member<T> | undefined = undefined;
  private readonly seats = new Map<Member<T>, Seat<T>>();
  /** Something has happened to these. */
  private readonly woken = new List<Seat<T>>();
  /** These have passed over waiting items, so any change may matter. */
  private readonly choosy = new List<Seat<T>>();
  /** These found the buffer empty. */
  private readonly hungry = new List<Seat<T>>();

  private isWoundDown = false;

  get size(): number {
    return this.seats.size;
  }

  toArray(): Member<T>[] {
    return [...this.seats.keys()];
  }

  add(member: Member<T>): void {
    if (this.only) this.wake(this.only);
    this.isWoundDown = false;
    this.seats.set(member, { previous: undefined, next: undefined, member, bench: undefined });
    this.only = this.size === 1 ? member : undefined;
    this.wake(member);
  }

  remove(member: Member<T>): void {
    const seat = this.seats.get(member);
    if (seat) move(seat, undefined);
    this.seats.delete(member);
    this.only = this.size === 1 ? this.toArray()[0] : undefined;
  }

  wake(member: Member<T>): void {
    const seat = this.seats.get(member);
    if (seat && seat.bench !== this.woken) move(seat, this.woken);
  }

  /** Tells each member, once, that nothing is left to start. */
  windDown(): void {
    if (this.only) return this.only.windDown();
    if (this.isWoundDown) return;
    this.isWoundDown = true;
    for (const member of this.toArray()) member.windDown();
  }

  /** Lets one member take one step. */
  step(counts: Queued, home: object | undefined): boolean {
    const { hungry, choosy, woken } = this;
    const passedOver = choosy.first && choosy.toArray();
    while (counts.queued > 0 && hungry.first) if (this.try(hungry.first, counts, home)) return true;
    if (passedOver?.some((seat) => seat.bench === choosy && this.try(seat, counts, home)))
      return true;
    while (woken.first) if (this.try(woken.first, counts, home)) return true;
    return false;
  }

  private try(seat: Seat<T>, counts: Queued, home: object | undefined): boolean {
    const { member } = seat;
    move(seat, undefined);
    const stepped = member.step(member === home);
    if (seat.bench || !member.isAlert || !this.seats.has(member)) return stepped;
    if (stepped) move(seat, this.woken);
    else move(seat, counts.queued > 0 ? this.choosy : this.hungry);
    return stepped;
  }
}

function move<T>(seat: Seat<T>, bench: List<Seat<T>> | undefined): void {
  seat.bench?.remove(seat);
  seat.bench = bench;
  bench?.push(seat);
}
