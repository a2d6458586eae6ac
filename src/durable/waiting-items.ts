/*
 * Which of the items that wait in a consumer had better wait in the store: that of a breaker's failed
 * trial and, during a stop, those that cannot start before the deadline.
 */
import type { Consumer } from '../engine/consumer.js';
import type { Entry } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import type { SlotView } from '../engine/call-interfaces.js';
import { now } from '../support/clock.js';
import { PlannedEnd } from '../support/errors.js';
import type { DurableConsumeOptions } from './interfaces.js';
import { DeliveredItem } from './delivered-item.js';

function isBetweenAttempts(slot: { isBackingOff: boolean; isPending: boolean }): boolean {
  return slot.isBackingOff && !slot.isPending;
}

/** Tells the items on which no work has begun, or can go on, so that they may go back at no cost. */
export function isWaitingIn<T>({
  status,
  slots,
}: Consumer<T>): (item: DeliveredItem<T>) => boolean {
  // An open breaker holds back the next attempts too, for as long as the outage lasts.
  const held = status.isBreakerOpen ? slots.filter(isBetweenAttempts) : [];
  const items = new Set(held.flatMap((slot) => DeliveredItem.allOf(slot)));
  return (item) => items.has(item) || (item.entry?.isQueued ?? true);
}

export class WaitingItems<T> {
  /** When each slot that has waited between two attempts was due. */
  readonly #dueAt = new WeakMap<SlotView<T>, number>();
  #deadlineAt = Infinity;
  #failedTrials = 0;

  constructor(
    private readonly stage: Stage<T>,
    private readonly options: DurableConsumeOptions<T>,
  ) {}

  /** @param delayMs - Unset after a failed trial. */
  readonly onWait = (slot: SlotView<T>, delayMs: number | undefined): void => {
    const { breaker, key, onCheckpoint } = this.options;
    const items = DeliveredItem.allOf(slot);
    // A checkpoint would pass an item that has left, and so would the next of its key.
    const mayLeave = !key && !onCheckpoint && items.every(({ delivery }) => delivery.postpone);
    if (delayMs !== undefined || !breaker || !mayLeave) {
      return void this.#dueAt.set(slot, now() + (delayMs ?? 0));
    }
    // Otherwise the few items that it holds would have all the trials. The wait grows, so that
    // trials get past any run of poison items, but slowly, as it outlasts the outage.
    const rounds = Math.ceil(Math.sqrt(++this.#failedTrials));
    for (const item of items) {
      item.postponeMs = rounds * breaker.openMs;
      this.stage.cancel(item.entry as Entry<T>, undefined);
    }
  };

  deadlineIn(leftMs: number): void {
    this.#deadlineAt = Math.min(this.#deadlineAt, now() + leftMs);
  }

  /** The stage has come to rest. */
  review(consumer: Consumer<T>): void {
    const { stage } = this;
    const { isBreakerOpen } = consumer.status;
    if (!isBreakerOpen) this.#failedTrials = 0;
    if (!stage.isClosed || stage.isAborted) return;
    const { isPaused, nextStartAt = -Infinity } = consumer.status;
    const isHeld = isPaused || isBreakerOpen || nextStartAt >= this.#deadlineAt;
    for (const slot of consumer.slots) {
      const dueAt = isBetweenAttempts(slot) ? this.#dueAt.get(slot) : undefined;
      if (dueAt !== undefined && (isHeld || dueAt >= this.#deadlineAt)) {
        consumer.giveBack(slot, new PlannedEnd('it cannot start before the deadline', true));
      }
    }
    if (!isHeld && this.options.drain !== 'running') return;
    for (let entry; (entry = stage.oldest);) stage.cancel(entry, undefined, 'abandoned');
  }
}
