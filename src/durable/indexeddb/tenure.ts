/*
 * A consumer's proof of life, for as long as it has claims.
 *
 * Invariants:
 * - The Web Lock is held before the first claim is made. A name is used once, so a holder whose
 *   lock is free has gone for good.
 * - An idle consumer has no tenure: a held lock keeps a page out of the back/forward cache.
 * - A mark stands in `localStorage` while the page is in view, and a lost claim counts as a crash
 *   only if its holder's mark still stands. Reloading, closing and hiding a tab take the mark away,
 *   and only a synchronous store is sure to hear of that from a page that is being left.
 */
import type { Subscription } from 'rxjs';
import { whenInView } from './page.js';

/** Without `localStorage` no claim counts as a crash, which loses nothing. */
function withMarks<R>(use: (marks: Storage) => R): R | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

export function isMarked(holder: string): boolean {
  return Boolean(withMarks((marks) => marks.getItem(holder)));
}

export function unmark(holder: string): void {
  withMarks((marks) => marks.removeItem(holder));
}

/** Those of the holders whose lock is free. */
export async function goneAmong(holders: string[]): Promise<string[]> {
  if (holders.length === 0) return [];
  const { held = [] } = await navigator.locks.query();
  return holders.filter(
    (holder) => !held.some(({ name, mode }) => name === holder && mode === 'exclusive'),
  );
}

/** Resolves once the holder has gone. */
export async function outlive(holder: string, signal: AbortSignal): Promise<void> {
  await navigator.locks.request(holder, { mode: 'shared', signal }, () => {});
}

export class Tenure {
  #marking: Subscription | undefined;

  private constructor(
    readonly holder: string,
    private readonly unlock: () => void,
  ) {}

  static begin(): Promise<Tenure> {
    const holder = `rx-drain:holder:${crypto.randomUUID()}`;
    return new Promise((resolve, reject) => {
      const hold = (): Promise<void> =>
        new Promise((unlock) => resolve(new Tenure(holder, unlock)));
      navigator.locks.request(holder, hold).catch(reject);
    });
  }

  /** Handlers are about to run. */
  expose(): void {
    this.#marking ??= whenInView().subscribe((isInView) => {
      if (isInView) withMarks((marks) => marks.setItem(this.holder, 'working'));
      else unmark(this.holder);
    });
  }

  end(): void {
    this.#marking?.unsubscribe();
    if (this.#marking) unmark(this.holder);
    this.unlock();
  }
}
