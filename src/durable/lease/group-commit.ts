/*
 * Writes that wait together share one commit, and so one sync to disk.
 *
 * Invariants:
 * - One commit runs at a time, and writes are committed in the order in which they were added.
 * - A write resolves only after its commit.
 * - A write may be run again after a rollback, so it has no effect outside the database.
 */
import { after, now } from '../../support/clock.js';

export interface Committer<W> {
  /** Calls `flush` once the writes of this turn have been added. */
  defer(flush: () => void): void;
  /** How many of these, from the first, may share a commit. By default, all. */
  fit?(writes: W[]): number;
  /** Commits all or none, and gives each its result. */
  commit(writes: W[]): unknown[] | Promise<unknown[]>;
  /** `split` if one write may have caused the error, and `wait` if another writer has. */
  remedy(error: unknown): 'split' | 'wait' | undefined;
}

interface Waiting<W> {
  write: W;
  resolve(result: unknown): void;
  reject(error: unknown): void;
  expiresAt: number;
}

/** Random, so that processes which want a lock do not fall into step. */
export function lockRetryMs(): number {
  return 1 + Math.floor(Math.random() * 5);
}

export class GroupCommit<W> {
  /** Not empty exactly while a flush is due or running. */
  #waiting: Waiting<W>[] = [];

  constructor(private readonly committer: Committer<W>) {}

  /** @param patienceMs - How long it may wait for another writer. */
  add<R>(write: W, patienceMs = 0): Promise<R> {
    if (this.#waiting.length === 0) this.committer.defer(this.#flush);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ write, resolve, reject, expiresAt: now() + patienceMs });
    });
  }

  readonly #flush = (): void => void this.#commitWaiting();

  async #commitWaiting(): Promise<void> {
    const { committer } = this;
    for (let left = this.#waiting.length, most = left; left > 0;) {
      const writes = this.#waiting.slice(0, Math.min(left, most)).map(({ write }) => write);
      const count = (writes.length = committer.fit?.(writes) ?? writes.length);
      try {
        const results = await committer.commit(writes);
        this.#waiting.splice(0, count).forEach(({ resolve }, index) => resolve(results[index]));
        left -= count;
        most = count * 2;
      } catch (error) {
        const remedy = committer.remedy(error);
        if (remedy === 'wait') return this.#waitOut(error);
        if (remedy === 'split' && count > 1) most = count >> 1;
        else {
          for (const { reject } of this.#waiting.splice(0, count)) reject(error);
          left -= count;
        }
      }
    }
    if (this.#waiting.length > 0) committer.defer(this.#flush);
  }

  #waitOut(error: unknown): void {
    const time = now();
    for (const { expiresAt, reject } of this.#waiting) if (time >= expiresAt) reject(error);
    this.#waiting = this.#waiting.filter(({ expiresAt }) => time < expiresAt);
    if (this.#waiting.length > 0) after(lockRetryMs(), this.#flush);
  }
}
