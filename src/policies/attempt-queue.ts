/*
 * Decides when a consumer's attempts start, where a policy may hold them back or ask for them again.
 * Later attempts go before new items.
 */
import type { Unsubscribable } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import type { Starter } from '../engine/consumer-hooks.js';
import type {
  CallListener,
  CallMaker,
  LateListener,
  SlotView,
  Work,
} from '../engine/call-interfaces.js';
import { List, type ListNode } from '../support/list.js';
import { groupsOf } from './groups.js';
import { Layer } from './layer.js';
import type { Limiter } from './limiter.js';

/** A pause or a breaker, which holds all attempts back. It must run its consumer when it lets go. */
export interface Hold {
  holds(): boolean;
  /** Whether new items should go before the parked ones. */
  readonly wantsFresh?: boolean;
}

/**
 * Hears that a slot with nothing pending waits for an attempt, and may take its items away. After a
 * failed trial there is no delay.
 */
export type OnWait<T> = (slot: SlotView<T>, delayMs: number | undefined) => void;

interface DueAttempt<T> extends ListNode<DueAttempt<T>> {
  slot: SlotView<T>;
  start(): void;
  remove(): void;
}

/** The due attempts of one group. */
class DueGroup<T> extends List<DueAttempt<T>> implements ListNode<DueGroup<T>> {
  previous: DueGroup<T> | undefined = undefined;
  next: DueGroup<T> | undefined = undefined;
}

/** Due attempts, whose groups take turns. Without `group`, all are of one. */
class DueAttempts<T> {
  private readonly groups = new Map<unknown, DueGroup<T>>();
  private readonly ring = new List<DueGroup<T>>();

  get first(): DueAttempt<T> | undefined {
    return this.ring.first?.first;
  }

  /** @returns What takes it out, and sends its group to the back. */
  add(slot: SlotView<T>, start: () => void): () => void {
    const { groups, ring } = this;
    const key = slot.entries?.label?.group;
    const group = groups.get(key) ?? new DueGroup<T>();
    const remove = (): void => {
      if (!group.has(attempt)) return;
      group.remove(attempt);
      ring.remove(group);
      if (group.first) ring.push(group);
      else groups.delete(key);
    };
    const attempt = { previous: undefined, next: undefined, slot, start, remove };
    if (!group.first) ring.push(group);
    groups.set(key, group);
    group.push(attempt);
    return remove;
  }
}

export class AttemptQueue<T> implements Starter {
  /** The attempts that are due and have a worker. */
  private readonly withWorker = new DueAttempts<T>();
  /** Those that need one. */
  private readonly parked = new DueAttempts<T>();
  /** Under groups, new items alternate with parked ones, or one group's retries would hold up all. */
  private isTurnOfFresh = false;

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly holds: Hold[],
    private readonly limiter: Limiter<T> | undefined,
    readonly onWait?: OnWait<T>,
  ) {}

  /** Calls `start` once the attempt may. */
  enqueue(slot: SlotView<T>, start: () => void): Unsubscribable {
    return { unsubscribe: (slot.isParked ? this.parked : this.withWorker).add(slot, start) };
  }

  step(): boolean {
    const hasStarted = this.startOne();
    if (!hasStarted) this.limiter?.endTurn();
    return hasStarted;
  }

  pass(): void {
    this.limiter?.take();
    this.isTurnOfFresh = false;
  }

  private startOne(): boolean {
    const { consumer, withWorker, parked } = this;
    const due = this.mayResume(withWorker) ? withWorker : this.mayResume(parked) && parked;
    if (due) return !this.isHeld && this.resume(due);
    return consumer.mayStart && !this.isHeld && consumer.startNext();
  }

  private get isHeld(): boolean {
    return this.holds.length > 0 && this.holds.some((hold) => hold.holds());
  }

  private resume(due: DueAttempts<T>): boolean {
    const { consumer, holds, parked } = this;
    const wantsFresh = this.isTurnOfFresh || holds.some((hold) => hold.wantsFresh);
    if (consumer.mayStart && due === parked && wantsFresh) {
      if (consumer.startNext()) return true;
      if (this.limiter?.isRefusing) return false;
    }
    const attempt = due.first;
    if (!attempt || !consumer.mayWork()) return false;
    if (this.limiter?.admitsAgain(attempt.slot.entries) === false) return false;
    this.pass();
    this.isTurnOfFresh = due === parked && groupsOf(consumer.stage) !== undefined;
    attempt.remove();
    attempt.start();
    return true;
  }

  /** More items may hold a worker than `concurrency` allows, once that has been lowered. */
  private mayResume({ first }: DueAttempts<T>): boolean {
    if (first === undefined) return false;
    const { pool } = this.consumer;
    if (first.slot.isParked) return pool.free > 0;
    return pool.free >= 0 || pool.all.filter((slot) => slot.isAtWork).length < pool.limit;
  }
}

/** A layer that may start its inner call again. */
export abstract class Repeater<T> extends Layer<T> {
  private handler: Work | undefined;
  private wait: Unsubscribable | undefined;

  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly attempts: AttemptQueue<T>,
  ) {
    super(slot, outer, makeInner);
  }

  override start(handler: Work): void {
    this.handler = handler;
    super.start(handler);
  }

  override stop(reason: unknown, late: LateListener): void {
    this.wait?.unsubscribe();
    super.stop(reason, late);
  }

  /** A promise that has timed out keeps the worker, and delays the next attempt, until it settles. */
  protected repeat(error: unknown, attempt: number, parks = false, delayMs?: number): void {
    const { slot, inner } = this;
    let isDue = delayMs === undefined;
    const proceed = (): void => {
      if (inner.isPending) return inner.stop(error, proceed);
      this.attempts.onWait?.(slot, delayMs && (isDue ? 0 : delayMs));
      if (parks) slot.park();
      if (!isDue || !slot.isBusy) return;
      this.wait = this.attempts.enqueue(slot, () => {
        slot.resume(attempt);
        this.start(this.handler as Work);
      });
    };
    slot.backOff();
    if (delayMs !== undefined) {
      this.wait = slot.host.after(delayMs, () => {
        isDue = true;
        proceed();
      });
    }
    proceed();
  }
}
