/* The life of the page. In a worker, which has no page, none of these events comes. */
import { Observable, filter, fromEvent, map, merge } from 'rxjs';

/** `pageshow` also ends the first load, which is no return. */
function isChange(event: Event): boolean {
  return event.type !== 'pageshow' || (event as PageTransitionEvent).persisted;
}

function toggle(target: () => EventTarget, on: string, off: string): Observable<boolean> {
  return new Observable((subscriber) => {
    if (typeof document === 'undefined') return;
    return merge(fromEvent(target(), on), fromEvent(target(), off))
      .pipe(
        filter(isChange),
        map(({ type }) => type === on),
      )
      .subscribe(subscriber);
  });
}

/** `true` as the page is left, and `false` if it comes back from the back/forward cache. */
export function whenAway(): Observable<boolean> {
  return toggle(() => window, 'pagehide', 'pageshow');
}

/** `true` just before the browser stops running the page's code, and `false` when it goes on. */
export function whenFrozen(): Observable<boolean> {
  return toggle(() => document, 'freeze', 'resume');
}

/** Whether the user has the page before them: now, and at each change. */
export function whenInView(): Observable<boolean> {
  return new Observable((subscriber) => {
    if (typeof document === 'undefined') return;
    const tell = (isAway: boolean): void => subscriber.next(!isAway && !document.hidden);
    tell(false);
    subscriber.add(whenAway().subscribe(tell));
    subscriber.add(fromEvent(document, 'visibilitychange').subscribe(() => tell(false)));
  });
}
