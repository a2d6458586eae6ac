/** Counts the paced sources of one room, since items that are pushed beside them get a second bound. */
export class PacedSources {
  /** Those of a broadcast, if one is among the sources. */
  upstream: PacedSources | undefined = undefined;
  private bound = 0;
  private live = 0;
  /** How many items the room had accepted when the last one ended. */
  private accepted = 0;

  /** Whether there has been any. A broadcast counts only if its own source is paced. */
  get hasAny(): boolean {
    return this.bound > (this.upstream?.hasAny === false ? 1 : 0);
  }

  /** Whether one has a share in a buffer, whose oldest item has this index. */
  isSharing(oldest = NaN): boolean {
    return this.hasAny && (this.live > 0 || oldest < this.accepted);
  }

  add(): void {
    this.bound++;
    this.live++;
  }

  remove(accepted: number): void {
    this.live--;
    this.accepted = accepted;
  }
}
