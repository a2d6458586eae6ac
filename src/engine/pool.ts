/** A consumer's concurrency limit, and its slots. Those are used again: they are costly to make. */
export class Pool<S> {
  /** How many more may start. It is negative while a lowered limit is still exceeded. */
  free: number;
  /** How many slots hold items. One that only waits for a stopped promise is neither this nor free. */
  busy = 0;
  readonly all: S[] = [];
  /** The slot that was freed last is kept apart, since most often it is needed again at once. */
  private spare: S | undefined = undefined;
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
    const { spare } = this;
    this.spare = undefined;
    return spare ?? this.grow();
  }

  lend(workers: number): void {
    this.free += workers;
  }

  vacate(): void {
    this.busy--;
  }

  giveBack(slot: S): void {
    if (this.spare !== undefined) this.spares.push(this.spare);
    this.spare = slot;
    this.free++;
  }

  private grow(): S {
    if (this.spares.length > 0) return this.spares.pop() as S;
    const slot = this.maker.makeSlot();
    this.all.push(slot);
    return slot;
  }
}
