/*
 * One consumer's side of the table.
 *
 * Invariants:
 * - It has a liveness lock from before a round that may claim until it has no claims, or its consumer closes.
 *   What it could not settle by then is taken back like the claims of a closed tab.
 * - A claim whose item was removed is revoked at once, without waiting for its renewal. So is every
 *   claim of a page that comes back from the cache: others may have finished it.
 */
import type { StoreError } from '../errors.js';
import type { RoundResult, ClaimSource, Round } from '../lease/table.js';
import { isPassing } from './errors.js';
import { whenAway } from './page.js';
import { play, type Lease } from './round.js';
import type { IndexedDbTable } from './table.js';
import { LivenessLock } from './liveness-lock.js';

export class IndexedDbClaimSource implements ClaimSource<Lease> {
  /** By their numbers. */
  readonly #held = new Map<number, Lease>();
  #liveness: LivenessLock | undefined;
  #revoke: ((lease: Lease) => void) | undefined;
  /** So that a page starts with the items that it was working on before a reload. */
  #isSwept = false;

  constructor(
    private readonly table: IndexedDbTable,
    private readonly leaseMs: number,
  ) {}

  watch(wake: () => void, revoke: (lease: Lease) => void): () => void {
    this.#revoke = revoke;
    const listening = this.table.tabs.news$.subscribe(({ revoked = [], source }) => {
      this.#lose(revoked);
      if (source !== this) wake();
    });
    listening.add(
      whenAway().subscribe((isAway) => {
        if (!isAway) this.#lose([...this.#held.keys()]);
      }),
    );
    return () => {
      listening.unsubscribe();
      this.#revoke = undefined;
      this.#retire();
    };
  }

  isPassing(error: unknown): boolean {
    return isPassing(error as StoreError);
  }

  async peek(): Promise<boolean> {
    await this.table.sweep();
    return this.table.read(async ({ summary }) => summary.waiting + summary.claimed > 0);
  }

  async exchange(plan: () => Round<Lease>): Promise<RoundResult<Lease>> {
    const { table, leaseMs } = this;
    try {
      if (!this.#isSwept) await table.sweep();
      this.#isSwept = true;
      const liveness = (this.#liveness ??= await LivenessLock.begin().catch(table.fail));
      const { holder } = liveness;
      const { round, answer, holders } = await table.write(
        'relaxed',
        async (rows) => {
          const round = plan();
          const answer = await play(rows, round, { holder, leaseMs, held: this.#held.size });
          return { round, answer, holders: Object.keys(rows.summary.holders) };
        },
        () => ({ source: this }),
      );
      for (const { claim } of round.settlements) this.#held.delete(claim.number);
      for (const lease of answer.claimed) this.#held.set(lease.number, lease);
      if (answer.claimed.length > 0) liveness.expose();
      table.tabs.follow(holders.filter((other) => other !== holder));
      return answer;
    } finally {
      if (this.#held.size === 0 || !this.#revoke) this.#retire();
    }
  }

  #lose(numbers: number[]): void {
    for (const number of numbers) {
      const lease = this.#held.get(number);
      if (lease) this.#revoke?.(lease);
    }
  }

  #retire(): void {
    this.#liveness?.end();
    this.#liveness = undefined;
  }
}
