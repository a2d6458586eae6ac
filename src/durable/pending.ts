/** A set of things under way, whose end can be waited for. */
export class Pending<T> extends Set<T> {
  #waiters: (() => void)[] = [];

  override delete(member: T): boolean {
    const had = super.delete(member);
    if (this.size === 0) for (const wake of this.#waiters.splice(0)) wake();
    return had;
  }

  /** Resolves the next time that the set is empty. */
  async emptied(): Promise<void> {
    if (this.size > 0) await new Promise<void>((resolve) => this.#waiters.push(resolve));
  }
}
