/** A consumer's concurrency limit, and its slots. Those are used again: they are costly to make. */
export class Pool<S> {
  /** How many more may start. It is negative while a lowered limit is still exceeded. */
  free: number;
  /** How many slots hold items. One that only waits for a stopped promise is neither this nor free. */
  busy = 0;
  readonly all: S[] = [];
  private readonly spares: S[] = [];

  constructor(
    public limit: number,
    private readonly maker: { makeSlot(): S },
  ) {
    this.free = limit;
  }

  resize(limit: number): void {
    this.free += limit - this.limit;
    this.limit = limit;
  }

  /** A worker must be free. */
  take(): S {
    this.free--;
    this.busy++;
    return this.spares.pop() ?? this.grow();
  }

  lend(workers: number): void {
    this.free += workers;
  }

  vacate(): void {
    this.busy--;
  }

  giveBack(slot: S): void {
    this.spares.push(slot);
    this.free++;
  }

  private grow(): S {
    const slot = this.maker.makeSlot();
    this.all.push(slot);
    return slot;
  }
}
