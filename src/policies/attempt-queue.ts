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
}

export class AttemptQueue<T> implements Starter {
  /** The attempts that are due and have a worker. */
  private readonly withWorker = new List<DueAttempt<T>>();
  /** Those that need one. */
  private readonly parked = new List<DueAttempt<T>>();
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
    const line = slot.isParked ? this.parked : this.withWorker;
    const attempt = { previous: undefined, next: undefined, slot, start };
    line.push(attempt);
    return { unsubscribe: () => line.has(attempt) && line.remove(attempt) };
  }

  step(): boolean {
    const hasStarted = this.startOne();
    if (!hasStarted) this.limiter?.rest();
    return hasStarted;
  }

  pass(): void {
    this.limiter?.take();
    this.isTurnOfFresh = false;
  }

  private startOne(): boolean {
    const { consumer, holds, withWorker, parked } = this;
    const { mayStart } = consumer;
    const due = this.mayResume(withWorker) ? withWorker : this.mayResume(parked) && parked;
    if (!due && !mayStart) return false;
    for (const hold of holds) if (hold.holds()) return false;
    if (!due) return consumer.startNext();
    const wantsFresh = this.isTurnOfFresh || holds.some((hold) => hold.wantsFresh);
    if (mayStart && due === parked && wantsFresh) {
      if (consumer.startNext()) return true;
      if (this.limiter?.isRefusing) return false;
    }
    if (!due.first || !consumer.mayWork()) return false;
    if (this.limiter?.admitsAgain(due.first.slot.entries) === false) return false;
    this.pass();
    this.isTurnOfFresh = due === parked && groupsOf(consumer.stage) !== undefined;
    due.shift()?.start();
    return true;
  }

  /** More items may hold a worker than the limits allow, once those were lowered or a batch has split. */
  private mayResume({ first }: List<DueAttempt<T>>): boolean {
    if (first === undefined) return false;
    const { pool, stage } = this.consumer;
    const groups = groupsOf(stage);
    if (first.slot.isParked && pool.free <= 0) return false;
    if (pool.free >= 0 && !groups?.isOverLimit(first.slot)) return true;
    const atWork = pool.all.filter((slot) => slot.isAtWork);
    return atWork.length < pool.limit && !groups?.isAtLimit(first.slot, atWork);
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
