import { Observable, type Unsubscribable } from 'rxjs';
import { MAX_DELAY_MS } from '../../support/checks.js';
import { after } from '../../support/clock.js';
import type { DurableStats } from '../interfaces.js';
import type { IndexedDbTable } from './table.js';

/** Counts now, and after each change. The changes made during one count share the next. */
export function countsOf(table: IndexedDbTable): Observable<DurableStats> {
  return new Observable((subscriber) => {
    let isStale = false;
    let isCounting = false;
    let alarm: Unsubscribable | undefined;
    const count = async (): Promise<void> => {
      isCounting = true;
      while (isStale && !subscriber.closed) {
        isStale = false;
        const { stats, changesInMs } = await table.survey();
        alarm?.unsubscribe();
        if (changesInMs < MAX_DELAY_MS && !subscriber.closed) alarm = after(changesInMs, refresh);
        subscriber.next(stats);
      }
      isCounting = false;
    };
    const refresh = (): void => {
      isStale = true;
      if (!isCounting) count().catch((error) => subscriber.error(error));
    };
    subscriber.add(table.tabs.news$.subscribe(refresh));
    refresh();
    return () => alarm?.unsubscribe();
  });
}
