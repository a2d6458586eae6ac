import type { Unsubscribable } from 'rxjs';
import { check, checkCount, checkDuration, refuse } from '../support/checks.js';
import type { Picker } from '../engine/consumer.js';
import type { Entry } from '../engine/ledger.js';
import type { BatchOptions } from '../engine/options.js';
import type { Stage } from '../engine/stage.js';

/** Items stay in the backlog until their batch starts, so a filling batch counts as queued. */
class Batches<T> implements Picker<T> {
  private timer: Unsubscribable | undefined;
  /** The entry whose wait is being timed, and whether its time is up. */
  private timed: Entry<T> | undefined;
  private isDue = false;

  constructor(
    private readonly stage: Stage<T>,
    private readonly options: BatchOptions<T>,
  ) {}

  pick(): Entry<T> | undefined {
    const { stage } = this;
    const { size } = this.options;
    // A buffer that bytes or permits have filled would never reach `size`.
    const isReady = stage.ledger.counts.queued >= size || stage.draining || stage.isFull;
    if (!isReady && !this.hasLingered()) return undefined;
    this.stop();
    const first = stage.backlog.take();
    for (let last = first, count = 1; last && count < size; count++) {
      last = last.next = stage.backlog.take();
    }
    return first;
  }

  input(entries: Entry<T>): T[] {
    const items = [];
    for (let entry: Entry<T> | undefined = entries; entry; entry = entry.next)
      items.push(entry.item);
    return items;
  }

  stop(): void {
    this.timer?.unsubscribe();
    this.timed = undefined;
  }

  private hasLingered(): boolean {
    const { stage } = this;
    const { lingerMs } = this.options;
    const oldest = stage.backlog.entries.first;
    if (lingerMs === undefined || !oldest) return false;
    if (oldest === this.timed) return this.isDue;
    this.stop();
    const leftMs = lingerMs - stage.pacer.age(oldest.acceptedAt);
    if (leftMs < 0) return true;
    this.timed = oldest;
    this.isDue = false;
    this.timer = stage.after(leftMs, () => {
      this.isDue = true;
      stage.run();
    });
    return false;
  }
}

/** Checks the options of a batching consumer, and returns its picker. */
export function inBatches<T>(
  options: BatchOptions<T>,
  capacity: number,
): (stage: Stage<T>) => Picker<T> {
  const { size, lingerMs } = options;
  checkCount('size', size);
  check(size <= capacity, 'size', `at most the capacity, ${capacity}`, size, 'number');
  if (lingerMs !== undefined) checkDuration('lingerMs', lingerMs);
  refuse((options as { key?: unknown }).key, 'key does not combine with batches, which mix keys.');
  return (stage) => new Batches(stage, options);
}
