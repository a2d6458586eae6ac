/*
 * A consumer's proof of life, for as long as it has claims.
 *
 * Invariants:
 * - The Web Lock is held before the first claim is made, and a holder whose lock is free has given
 *   up its claims. It is freed as the page is left, since one in the back/forward cache keeps its locks.
 * - An idle consumer has no liveness lock: a held lock may cost a page its place in that cache.
 * - A mark stands in `localStorage` while the page is in view, and a lost claim counts as a crash
 *   only if its holder's mark still stands. Reloading, closing and hiding a tab take the mark away,
 *   and only a synchronous store is sure to hear of that from a page that is being left.
 */
import { firstValueFrom, noop, timer, type Subscription } from 'rxjs';
import { whenAway, whenInView } from './page.js';

/** `localStorage` reaches other tabs by its own route, so a mark may be seen to outlast its lock. */
const MARK_LAG_MS = 500;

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

/** Those of the holders whose lock is free, once their marks can be believed. */
export async function goneAmong(holders: string[]): Promise<string[]> {
  const gone = await unlockedAmong(holders);
  if (!gone.some(isMarked)) return gone;
  await firstValueFrom(timer(MARK_LAG_MS));
  return unlockedAmong(gone);
}

async function unlockedAmong(holders: string[]): Promise<string[]> {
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

export class LivenessLock {
  readonly holder = `rx-drain:holder:${crypto.randomUUID()}`;
  #unlock: () => void = noop;
  #marking: Subscription | undefined;
  readonly #absences = whenAway().subscribe((isAway) => {
    this.#unlock();
    // Without the lock, its claims are taken back, which loses nothing.
    if (!isAway) this.#lock().catch(noop);
  });

  static async begin(): Promise<LivenessLock> {
    const liveness = new LivenessLock();
    try {
      await liveness.#lock();
      return liveness;
    } catch (error) {
      liveness.end();
      throw error;
    }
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
    this.#absences.unsubscribe();
    this.#unlock();
  }

  #lock(): Promise<void> {
    const unlocked = new Promise<void>((unlock) => (this.#unlock = unlock));
    return new Promise((resolve, reject) => {
      const hold = (): Promise<void> => {
        resolve();
        return unlocked;
      };
      navigator.locks.request(this.holder, hold).catch(reject);
    });
  }
}
