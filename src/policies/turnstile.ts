/*
 * The one door through which a consumer's attempts start, when a policy may hold them back or ask
 * for them again. Later attempts go before new items.
 */
import type { Unsubscribable } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import type { Starter } from '../engine/equipment.js';
import type { CallListener, CallMaker, Late, Task, Work } from '../engine/task.js';
import { List, type Link } from '../support/list.js';
import { Layer } from './layer.js';

/** Holds attempts back. It must run its consumer when it lets go. */
export interface Brake {
  holds(): boolean;
  pass?(): void;
  /** Whether new items should go before the parked ones. */
  readonly wantsFresh?: boolean;
}

/**
 * Hears that a task with nothing pending waits for an attempt, and may take its items away. After a
 * failed trial there is no delay.
 */
export type OnWait<T> = (task: Task<T>, delayMs: number | undefined) => void;

interface Waiter extends Link<Waiter> {
  start(): void;
}

export class Turnstile<T> implements Starter {
  /** The attempts that are due and have a worker. */
  private readonly seated = new List<Waiter>();
  /** Those that need one. */
  private readonly parked = new List<Waiter>();

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly brakes: Brake[],
    readonly onWait?: OnWait<T>,
  ) {}

  /** Calls `start` once the attempt may. */
  enqueue(task: Task<T>, start: () => void): Unsubscribable {
    const line = task.isParked ? this.parked : this.seated;
    const waiter = { previous: undefined, next: undefined, start };
    line.push(waiter);
    return { unsubscribe: () => line.has(waiter) && line.remove(waiter) };
  }

  step(): boolean {
    const { consumer, brakes, seated, parked } = this;
    const { mayStart } = consumer;
    const due = seated.first ? seated : parked.first && consumer.pool.free > 0 ? parked : undefined;
    if ((!due && !mayStart) || brakes.some((brake) => brake.holds())) return false;
    if (!due) return consumer.startNext();
    const isFreshFirst = mayStart && due === parked && brakes.some((brake) => brake.wantsFresh);
    if (isFreshFirst && consumer.startNext()) return true;
    if (consumer.isStopped || !consumer.mayWork()) return false;
    this.pass();
    due.shift()?.start();
    return true;
  }

  pass(): void {
    for (const brake of this.brakes) brake.pass?.();
  }
}

/** A layer that may start its inner call again. */
export abstract class Repeater<T> extends Layer<T> {
  private handler: Work | undefined;
  private wait: Unsubscribable | undefined;

  constructor(
    task: Task<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly turnstile: Turnstile<T>,
  ) {
    super(task, outer, makeInner);
  }

  override start(handler: Work): void {
    this.handler = handler;
    super.start(handler);
  }

  override stop(reason: unknown, late: Late): void {
    this.wait?.unsubscribe();
    super.stop(reason, late);
  }

  /** A promise that has timed out keeps the worker, and delays the next attempt, until it settles. */
  protected repeat(error: unknown, attempt: number, parks = false, delayMs?: number): void {
    const { task, inner } = this;
    let isDue = delayMs === undefined;
    const proceed = (): void => {
      if (inner.isPending) return inner.stop(error, proceed);
      this.turnstile.onWait?.(task, delayMs && (isDue ? 0 : delayMs));
      if (parks) task.park();
      if (!isDue || !task.isBusy) return;
      this.wait = this.turnstile.enqueue(task, () => {
        task.resume(attempt);
        this.start(this.handler as Work);
      });
    };
    task.backOff();
    if (delayMs !== undefined) {
      this.wait = task.host.after(delayMs, () => {
        isDue = true;
        proceed();
      });
    }
    proceed();
  }
}
