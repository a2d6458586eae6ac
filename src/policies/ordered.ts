import type { Consumer } from '../engine/consumer.js';
import { List } from '../support/list.js';
import type { Slot } from '../engine/slot.js';

/** A consumer's busy slots in input order. Only the first may pass its results on. */
export class InOrder<T> {
  private readonly slots = new List<Slot<T>>();

  constructor(private readonly consumer: Consumer<T>) {}

  /** The slot whose results come next, unless an older item is about to start. */
  get first(): Slot<T> | undefined {
    const slot = this.slots.first;
    const queued = this.consumer.stage.backlog.entries.first;
    const isAhead = slot !== undefined && queued !== undefined && queued.index < slot.current.index;
    return isAhead && this.consumer.slots.busy < this.consumer.slots.size ? undefined : slot;
  }

  /** An item that waited for its key starts after younger ones. */
  add(slot: Slot<T>): void {
    let before = this.slots.last;
    while (before !== undefined && before.current.index > slot.current.index)
      before = before.previous;
    this.slots.insertAfter(before, slot);
  }

  remove(slot: Slot<T>): void {
    this.slots.remove(slot);
  }
}
