/*
 * Shows the unfinished items of some stages when the page is hidden, and warns before it unloads.
 *
 * Invariants:
 * - It only looks. A hidden page may come back, so nothing is closed, aborted or taken out.
 * - An item is unfinished from its acceptance until it is settled or, if abandoned, handed back.
 * - The `beforeunload` listener exists only while something is unfinished: with one, some browsers
 *   keep a page out of their back/forward cache.
 */
// Angular 19 has it only here.
import { DOCUMENT } from '@angular/common';
import { NgZone, PLATFORM_ID, type Injector } from '@angular/core';
import { Subscription, fromEvent } from 'rxjs';
import { checkOptional } from '../support/checks.js';
import type { Entry } from '../engine/entry.js';
import type { StageView } from '../engine/interfaces.js';

/** An accepted item that is not finished yet. It stays in its stage. */
export interface Unfinished<T> {
  item: T;
  /** `'queued'`: not started. `'running'`: started, so its effect may have come already. */
  state: 'queued' | 'running';
  /** The name of its stage. A child shutdown's stages are named `child/stage`. */
  stage: string;
}

/** What to do about unfinished work when the user leaves the page. Ignored on the server. */
export interface PageOptions<T> {
  /**
   * Gets the unfinished items, oldest first, when the page is hidden or left: the last sure moment
   * to store them or to send them by beacon. It must be synchronous. The list may be empty. The
   * work goes on if the page does, so an item that is saved here may also be finished. It is called
   * once for each hiding, and again at `pagehide` if the list has changed. Browsers allow about 64
   * kB of beacons in flight.
   */
  onPageHide?: (unfinished: Unfinished<T>[]) => void;
  /** Has the browser ask before it unloads the page, but only while items are unfinished. */
  warnBeforeUnload?: boolean;
}

export interface PageWatch<T> {
  add(stage: StageView<T>, name: string): void;
  stop(): void;
}

export const PAGE_OPTIONS = ['onPageHide', 'warnBeforeUnload'];

export function checkPageOptions<T>({ onPageHide, warnBeforeUnload }: PageOptions<T>): void {
  checkOptional('function', { onPageHide });
  checkOptional('boolean', { warnBeforeUnload });
}

/** @returns Nothing if there is no page, or nothing to do about it. */
export function watchPage<T>(
  injector: Injector,
  { onPageHide, warnBeforeUnload }: PageOptions<T>,
): PageWatch<T> | undefined {
  if (!(onPageHide || warnBeforeUnload) || injector.get(PLATFORM_ID) !== 'browser') return;
  const document = injector.get(DOCUMENT);
  const window = document.defaultView as Window;
  const zone = injector.get(NgZone);
  const listen = (target: EventTarget, type: string, hear: (event: Event) => void): Subscription =>
    zone.runOutsideAngular(() => fromEvent(target, type).subscribe(hear));

  const unfinished = new Map<Entry<T>, Unfinished<T>>();
  const listeners = new Subscription();
  let warning: Subscription | undefined;
  // Leaving a page fires both `pagehide` and `visibilitychange`, which must not send all twice.
  let isTold = false;

  if (onPageHide) {
    const hide = (): void => {
      if (isTold) return;
      isTold = true;
      zone.run(() => onPageHide(Array.from(unfinished.values(), (each) => ({ ...each }))));
    };
    const comeBack = (): void => void (isTold = false);
    listeners.add(listen(window, 'pagehide', hide));
    listeners.add(listen(window, 'pageshow', comeBack));
    listeners.add(
      listen(document, 'visibilitychange', () => (document.hidden ? hide() : comeBack())),
    );
  }

  const updateWarning = (): void => {
    if (warnBeforeUnload && unfinished.size > 0) {
      warning ??= listen(window, 'beforeunload', (event) => event.preventDefault());
    } else {
      warning?.unsubscribe();
      warning = undefined;
    }
  };

  const add = (stage: StageView<T>, name: string): void => {
    const abandoned: Entry<T>[] = [];
    const note = (entry: Entry<T>, state: Unfinished<T>['state']): void => {
      unfinished.set(entry, { item: entry.item, state, stage: name });
      isTold = false;
    };
    const forget = (entry: Entry<T>): void => {
      unfinished.delete(entry);
      isTold = false;
    };
    const changed = (): void => {
      if (!stage.isHandingBack) for (const entry of abandoned.splice(0)) forget(entry);
      updateWarning();
    };
    stage.watch({
      accepted: (entry) => note(entry, 'queued'),
      started: (entry) => note(entry, 'running'),
      settled: (entry, outcome) =>
        outcome === 'abandoned' ? abandoned.push(entry) : forget(entry),
      changed,
      ended: changed,
    });
  };

  return { add, stop: () => listeners.unsubscribe() };
}
