import { asapScheduler, type Unsubscribable } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import type { Picker } from '../engine/consumer-hooks.js';
import { batchOf, type Entry } from '../engine/entry.js';
import { age } from '../engine/budget.js';
import type { SlotView, Work } from '../engine/call-interfaces.js';
import { check, checkCount, checkDuration, refuse } from '../support/checks.js';
import type { ConsumerKind } from './compose.js';
import type { BatchOptions } from './options.js';
import { PartialFailure } from './partial-failure.js';

export const BATCH_SIZE = 100;
const LINGER_MS = 1_000;

/** Items stay in the buffer until their batch starts, so a filling batch counts as queued. */
class Batches<T> implements Picker<T> {
  private timer: Unsubscribable | undefined;
  /** The place of the entry whose wait is being timed, and whether its time is up. */
  private timed: number | undefined;
  private isDue = false;
  /** Its wait ends with this microtask, so that only items that come together share its batch. */
  private isHurried = false;
  /** A drain is halfway to its deadline. What lingered on would only be handed back. */
  private isLate = false;

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly size: number,
    private readonly lingerMs: number | undefined,
  ) {
    const hurry = (leftMs: number): void =>
      consumer.onStop(consumer.after(Math.floor(leftMs / 2), () => (this.isLate = true)));
    consumer.onStop(() => this.stopTiming());
    consumer.onDeadline(hurry);
  }

  pick(): Entry<T> | undefined {
    const { consumer, size } = this;
    const { stage, admission } = consumer;
    // A buffer that bytes or permits have filled would never reach `size`.
    const isReady = stage.counts.queued >= size || !stage.isOpen || stage.isFull || this.isLate;
    // Its source may wait for an item that is tried alone before it sends any other.
    const { alone, awaited } = stage.ledger;
    const isAwaited = alone > 0 || (this.lingerMs === undefined && awaited > 0);
    if (!isReady && !this.hasLingered(isAwaited)) return undefined;
    if (!consumer.admits(stage.buffer.next, size)) return undefined;
    this.stopTiming();
    const first = stage.buffer.take();
    const group = first?.ack?.group;
    for (let last = first, count = 1; last && count < size; count++) {
      const { next } = stage.buffer;
      if (!next || next.ack?.group !== group || admission?.adds(next) === false) break;
      last = last.chain(stage.buffer.take());
    }
    return first;
  }

  flush(): void {
    this.stopTiming();
    this.timed = this.consumer.stage.oldest?.place;
    this.isDue = true;
  }

  handlerFor(slot: SlotView<T>, handler: Work): Work {
    return (_first, context) =>
      handler(
        batchOf(slot.entries).map(({ item }) => item),
        context,
      );
  }

  private stopTiming(): void {
    this.timer?.unsubscribe();
    this.timed = undefined;
    this.isHurried = false;
  }

  private hasLingered(isAwaited: boolean): boolean {
    const { consumer, lingerMs = LINGER_MS } = this;
    const { oldest } = consumer.stage;
    if (!oldest) return false;
    if (oldest.place === this.timed && (this.isDue || this.isHurried || !isAwaited)) {
      return this.isDue;
    }
    if (lingerMs === Infinity && !isAwaited) return false;
    this.stopTiming();
    const leftMs = lingerMs - age(oldest.acceptedAt);
    if (leftMs < 0) return true;
    this.timed = oldest.place;
    this.isDue = false;
    this.isHurried = isAwaited;
    const due = (): void => void (this.isDue = true);
    this.timer = isAwaited
      ? asapScheduler.schedule(() => consumer.inside(due))
      : consumer.after(leftMs, due);
    return false;
  }
}

/** Checks the options of a batching consumer, and returns what sets it apart. */
export function inBatches<T>(options: BatchOptions<T>, capacity = Infinity): ConsumerKind<T> {
  const { size = BATCH_SIZE, lingerMs } = options;
  checkCount('size', size);
  check(size <= capacity, 'size', `at most the capacity, ${capacity}`, size, 'number');
  if (lingerMs !== undefined && lingerMs !== Infinity) checkDuration('lingerMs', lingerMs);
  refuse((options as { key?: unknown }).key, 'key does not combine with batches, which mix keys.');
  return {
    picker: (consumer) => new Batches(consumer, size, lingerMs),
    parts:
      (consumer) =>
      (...own) =>
        new PartialFailure(...own, consumer, options.retry),
  };
}
