import { Observable } from 'rxjs';
import type { Counts } from '../engine/ledger.js';
import { isPaused } from '../shutdown/controls.js';
import type { Senders } from './senders.js';

/** A queue's ledger, and what waits outside it. */
export interface QueueStats extends Counts {
  /** Senders that wait for room. */
  waiting: number;
  /** The size of the queued and the requeued items, by `sizeOf`. */
  bytes: number;
  /** By `pause()`, or by the `paused$` of any consumer. */
  paused: boolean;
}

export function readStats<T>({ stage, waiting }: Senders<T>): QueueStats {
  return { ...stage.counts, waiting, bytes: stage.bytes, paused: isPaused(stage) };
}

/** The stats now and after each change, until the queue has ended. */
export function watchStats<T>(senders: Senders<T>): Observable<QueueStats> {
  return new Observable((subscriber) => {
    let last: QueueStats | undefined;
    const changed = (): void => {
      const stats = readStats(senders);
      if ((Object.keys(stats) as (keyof QueueStats)[]).every((key) => stats[key] === last?.[key]))
        return;
      last = stats;
      subscriber.next({ ...stats });
    };
    const ended = (): void => {
      changed();
      subscriber.complete();
    };
    subscriber.add(senders.stage.watch({ changed, ended }));
    if (senders.stage.isEnded) ended();
    else changed();
  });
}
