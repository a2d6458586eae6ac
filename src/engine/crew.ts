import { List, type Link } from '../support/list.js';
import type { Entry } from './entry.js';
import type { ConsumerView } from './faces.js';
import type { HandBack } from './hand-back.js';
import type { Failure } from '../support/errors.js';
import type { AckSource } from './ack-source.js';
import type { Supervisor } from './supervisor.js';

/** What a stage needs of a consumer. */
export interface Member<T> extends ConsumerView<T> {
  /** Passes one result on, or starts one item. @param isHome - Its async context is in force. */
  step(isHome: boolean): boolean;
  /** Whether it may have something to do. If not, it will wake by itself. */
  readonly isAlert: boolean;
  /** Whether it would start any item at once: it has a free worker, no policy and nothing to pass on. */
  readonly isReady: boolean;
  startAtHome(entry: Entry<T>): void;
  /** Whether its handler takes a context, or may do so. */
  readonly seesSignal: boolean;
  /** Its stage has come under a supervisor. */
  joined(supervisor: Supervisor): void;
  expect(source: AckSource): void;
  /** Starts a partial batch now. */
  flush(): void;
  /** Nothing is left to start, and nothing more will come. */
  windDown(): void;
  /** Stops, and hands back what it had started. */
  detach(handBack: HandBack<T>): void;
  end(failure: Failure | undefined): void;
}

/** What members share. */
interface Supply {
  readonly counts: { readonly queued: number };
  readonly isOutOfTime: boolean;
}

interface Seat<T> extends Link<Seat<T>> {
  member: Member<T>;
  bench: List<Seat<T>> | undefined;
  /** The rota's last pass in which it was tried. */
  pass: number;
}

/** A stage's consumers. Most stages only ever have one, which needs no rota. */
export class Crew<T> {
  /** The member, if there is exactly one. */
  only: Member<T> | undefined = undefined;
  private rota: Rota<T> | undefined = undefined;
  private isWoundDown = false;

  get isEmpty(): boolean {
    return this.only === undefined && !this.rota?.seats.size;
  }

  toArray(): Member<T>[] {
    return this.only ? [this.only] : [...(this.rota?.seats.keys() ?? [])];
  }

  add(member: Member<T>): void {
    this.isWoundDown = false;
    if (this.isEmpty) return void (this.only = member);
    this.rota ??= new Rota();
    if (this.only) this.rota.add(this.only);
    this.rota.add(member);
    this.only = undefined;
  }

  remove(member: Member<T>): void {
    const { rota } = this;
    if (member === this.only) this.only = undefined;
    rota?.remove(member);
    if (rota?.seats.size !== 1) return;
    [this.only] = rota.seats.keys();
    rota.remove(this.only as Member<T>);
  }

  wake(member: Member<T>): void {
    this.rota?.wake(member);
  }

  /** It has work that must wait for the next time slice, be the buffer empty or not. */
  postpone(member: Member<T>): void {
    this.rota?.postpone(member);
  }

  /** Tells each member, once, that nothing is left to start. */
  windDown(): void {
    if (this.only) return this.only.windDown();
    if (this.isWoundDown) return;
    this.isWoundDown = true;
    for (const member of this.toArray()) member.windDown();
  }

  /** Lets one of several members take one step. */
  step(supply: Supply, home: object | undefined): boolean {
    return this.rota !== undefined && this.rota.step(supply, home);
  }
}

/** Consumers take turns, and those with nothing to do cost nothing. */
class Rota<T> {
  readonly seats = new Map<Member<T>, Seat<T>>();
  /** Something has happened to these. */
  private readonly woken = new List<Seat<T>>();
  /** These have passed over waiting items, or wait for time, so any change may matter. */
  private readonly choosy = new List<Seat<T>>();
  /** These found the buffer empty. */
  private readonly hungry = new List<Seat<T>>();
  private pass = 0;

  add(member: Member<T>): void {
    const seat = { previous: undefined, next: undefined, member, bench: undefined, pass: 0 };
    this.seats.set(member, seat);
    this.wake(member);
  }

  remove(member: Member<T>): void {
    const seat = this.seats.get(member);
    if (seat) move(seat, undefined);
    this.seats.delete(member);
  }

  wake(member: Member<T>): void {
    const seat = this.seats.get(member);
    if (seat && seat.bench !== this.woken) move(seat, this.woken);
  }

  postpone(member: Member<T>): void {
    const seat = this.seats.get(member);
    if (seat && seat.bench !== this.woken) move(seat, this.choosy);
  }

  /** Without time, only those that have been woken can have anything to do. */
  step(supply: Supply, home: object | undefined): boolean {
    const { hungry, choosy, woken } = this;
    const pass = ++this.pass;
    while (hungry.first && supply.counts.queued > 0 && !supply.isOutOfTime) {
      if (this.try(hungry.first, supply, home)) return true;
    }
    while (choosy.first && choosy.first.pass !== pass && !supply.isOutOfTime) {
      if (this.try(choosy.first, supply, home)) return true;
    }
    while (woken.first) if (this.try(woken.first, supply, home)) return true;
    return false;
  }

  private try(seat: Seat<T>, { counts }: Supply, home: object | undefined): boolean {
    const { member } = seat;
    seat.pass = this.pass;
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
