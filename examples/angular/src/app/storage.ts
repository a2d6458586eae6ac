import { signal, type WritableSignal } from '@angular/core';
import { takeUntilDestroyed } from '@angular/core/rxjs-interop';
import { StoreError } from 'rx-drain/indexeddb';
import { fromEvent, merge } from 'rxjs';

/** Gives `undefined` if the browser denies such storage, or it is full. The page then does without. */
export function ifAllowed<R>(use: () => R): R | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

/**
 * A signal that all tabs share, and that outlives them. It is in `localStorage`, whose writes are
 * synchronous, so even a reload in the next moment finds it. It needs an injection context.
 */
export function stored<T>(name: string, initial: T): WritableSignal<T> {
  const read = (): T => ifAllowed(() => JSON.parse(localStorage[name])) ?? initial;
  const value = signal(read());
  const show = value.set;
  const set = (next: T): void => {
    ifAllowed(() => localStorage.setItem(name, JSON.stringify(next)));
    show(next);
  };
  // A page in the back/forward cache hears of no changes.
  merge(fromEvent(window, 'storage'), fromEvent(window, 'pageshow'))
    .pipe(takeUntilDestroyed())
    .subscribe(() => show(read()));
  return Object.assign(value, { set, update: (change: (last: T) => T) => set(change(read())) });
}

const CAUSES: Partial<Record<StoreError['reason'], string>> = {
  full: 'The browser has no room left for this site.',
  disconnected: "This site's data was cleared, with all that was waiting. Reload to go on.",
  incompatible: 'Another tab has a newer version of this app. Reload to go on.',
  other: 'The browser does not let this site store data. Allow that, and reload.',
};

/** Why a queue failed, in a user's words. */
export function explainStorage(error: unknown): string {
  return (error instanceof StoreError && CAUSES[error.reason]) || `Something went wrong: ${error}`;
}
