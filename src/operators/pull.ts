import { Observable } from 'rxjs';
import { check, checkOptional } from '../support/checks.js';
import { bindDemand, checkDemand, publishing, type Demand } from '../engine/demand.js';
import { NoDemandError } from '../support/errors.js';
import { isIterable, type WebStream } from '../support/iterators.js';
import { Stage } from '../engine/stage.js';
import { optionalScopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { Reader } from './reader.js';

/** What `pull` reads: an iterable, an async iterable, a Node stream or a web stream. */
export type Pullable<T> = Iterable<T> | AsyncIterable<T> | WebStream<T>;

export interface PullOptions<T> {
  /**
   * Gets each item that was read but never emitted: held, late, or read ahead by a stream. Set it
   * if the source forgets what it gave out.
   */
  onUnsent?: (item: T) => unknown;
  /** With `onUnsent`: waits half of `cleanupMs` for a pending `next()`, and then reports it. */
  shutdown?: Shutdown;
  /** The stage's demand, for a late subscription; `null` reads without waiting for any stage. */
  demand?: Demand | null;
}

/**
 * Reads a source only while the next stage has room, and holds at most one item.
 *
 * Unsubscribing aborts the signal and closes the source. Put `takeUntil` directly after it. With no
 * stage to pace it, it fails with `NoDemandError`.
 *
 * @example
 * ```ts
 * pull((signal) => readOrders({ signal }), { onUnsent: putBack, shutdown });
 * ```
 */
export function pull<T>(
  source: Pullable<T> | ((signal: AbortSignal) => Pullable<T>),
  options: PullOptions<T> = {},
): Observable<T> {
  const { onUnsent, shutdown } = options;
  const takes = 'an iterable, an async iterable, a stream, or a function that returns one';
  check(typeof source === 'function' || isIterable(source), 'source', takes, source);
  checkOptional('function', { onUnsent });
  checkDemand(options.demand);
  const scope = optionalScopeOf(shutdown);
  return new Observable<T>((subscriber) => {
    // A stage that is given nothing always has room, and is still fair to the event loop.
    const demand =
      options.demand === null ? new Stage({ capacity: 1 }).demand : bindDemand(options.demand);
    if (!demand) throw new NoDemandError();
    publishing(undefined, () => {
      const controller = typeof source === 'function' ? new AbortController() : undefined;
      const opened =
        typeof source === 'function' ? source((controller as AbortController).signal) : source;
      check(isIterable(opened), 'source', takes, opened);
      new Reader(opened, subscriber, demand, { controller, onUnsent, scope }).start();
    });
  });
}
