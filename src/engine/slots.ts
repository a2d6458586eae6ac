import type { Slot } from './slot.js';

/** A consumer's slots. They are used again, as each carries callbacks that are costly to make. */
export class Slots<T> {
  /** How many slots hold work. One that only waits for a stopped promise is neither this nor free. */
  busy = 0;
  free: number;
  private readonly all = new Set<Slot<T>>();
  private spare: Slot<T> | undefined = undefined;

  constructor(
    readonly size: number,
    private readonly make: () => Slot<T>,
  ) {
    this.free = size;
  }

  /** There must be a free one. */
  take(): Slot<T> {
    const slot = this.spare ?? this.grow();
    this.spare = slot.nextSpare;
    slot.isBusy = true;
    this.free--;
    this.busy++;
    return slot;
  }

  /** The slot's work is over. It is free once `reuse` or `discard` follows. */
  vacate(slot: Slot<T>): void {
    slot.isBusy = false;
    this.busy--;
  }

  reuse(slot: Slot<T>): void {
    slot.isFinished = false;
    slot.nextSpare = this.spare;
    this.spare = slot;
    this.free++;
  }

  discard(slot: Slot<T>): void {
    // A live slot may still point to this one, and must not keep a whole chain of them.
    slot.nextSpare = undefined;
    this.all.delete(slot);
    this.free++;
  }

  /** The busy slots, oldest item first. */
  toArray(): Slot<T>[] {
    const busy = [...this.all].filter((slot) => slot.isBusy);
    return busy.sort((a, b) => a.current.index - b.current.index);
  }

  /** The slots that only wait for a stopped promise. */
  lingering(): Slot<T>[] {
    return [...this.all].filter((slot) => !slot.isBusy && slot.call.pending);
  }

  private grow(): Slot<T> {
    const slot = this.make();
    this.all.add(slot);
    return slot;
  }
}
