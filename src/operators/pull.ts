import { Observable, isObservable, type Subscriber } from 'rxjs';
import { bind, type Binding } from '../engine/binding.js';
import { checkDemand, type Demand } from '../engine/demand.js';
import { beforeGates } from '../engine/gate.js';
import {
  downstreamOf,
  publishing,
  reasonToLeave,
  stageSubscriberAfter,
  type StageSubscriber,
} from '../engine/stage-subscriber.js';
import { optionalScopeOf, scopeAround } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { check, checkKeys, checkOptional, refuse } from '../support/checks.js';
import { DrainTimeoutError, NoDemandError } from '../support/errors.js';
import { isIterable, isOneShot, openIterator, openLater } from '../support/iterators.js';
import type { OpenIterator, WebStream } from '../support/iterators.js';
import { isPromiseLike } from '../support/user-code.js';
import { adviseTo, ungated, type Warning } from '../support/warning.js';
import { freeDemand } from './free-demand.js';
import { SourceCleanup } from './source-cleanup.js';
import { Reader } from './reader.js';

/** What `pull` reads: an iterable, an async iterable, a Node stream or a web stream. */
export type Pullable<T> = Iterable<T> | AsyncIterable<T> | WebStream<T>;

export interface PullOptions<T> {
  /** Names the source in errors, warnings and reports. The default is `'pull'`. */
  name?: string;
  /**
   * Reading from some sources, such as a message queue, removes the item. This gets each item that
   * was read but never emitted, so that you can put it back. It also gets what a stream had read
   * ahead, but not what the stream's own source delivers after the close, so pull a message queue
   * directly.
   */
  onUnsent?: (item: T) => unknown;
  /**
   * Waits for `onUnsent`, and for the source's own clean-up, before resources close. The default is
   * that of the next stage.
   */
  shutdown?: Shutdown;
  /**
   * The stage's demand, where it cannot be found; `null` reads without waiting for any stage. Give
   * `null` to a side input, as of `withLatestFrom`, that must run while the stage is full.
   */
  demand?: Demand | null;
}

/** The reason of a source that a gate has ended. */
const GATED = {};
const OPTIONS = ['name', 'onUnsent', 'shutdown', 'demand'];

/** A queue has this method, which gives each item to the next stage as its consumer would. */
export const PULL = Symbol();

/**
 * Reads a source only while the next stage has room, and holds at most one item.
 *
 * ```text
 * pull('abcd')    (ab)c---d---|
 * result          ----A---B---C---(D|)     boundedConcatMap, capacity 1; each item takes 4
 * ```
 *
 * A function, which may be async, opens the source anew for each subscription. Unsubscribing aborts
 * its signal and closes the source. Put `takeUntil` directly after `pull`. With no stage to pace it,
 * it fails with `NoDemandError`.
 *
 * A stop waits for the source's clean-up until `cleanupMs` is over, and for a read that is under
 * way for half of `cleanupMs`. An item that such a read brings still goes to the stage, unless
 * there is an `onUnsent`. A source that stays idle is listed as open, but leaves the report `ok`.
 *
 * @example
 * ```ts
 * pull((signal) => readOrders({ signal }), { name: 'orders', onUnsent: putBack });
 * ```
 */
export function pull<T>(
  source: Pullable<T> | ((signal: AbortSignal) => Pullable<T> | PromiseLike<Pullable<T>>),
  options: PullOptions<T> = {},
): Observable<T> {
  checkKeys('pull', options, OPTIONS);
  const { name = 'pull', onUnsent, demand } = options;
  if (typeof source !== 'function') checkSource(source);
  checkOptional('string', { name });
  checkOptional('function', { onUnsent });
  checkDemand(demand);
  const given = optionalScopeOf(options.shutdown);
  let reads = 0;
  let refusals = 0;

  const read = (
    subscriber: Subscriber<T>,
    downstream: StageSubscriber | undefined,
    binding: Binding,
  ): void => {
    const scope = given ?? scopeAround(downstream);
    const room = binding.line?.room;
    const warn = (warning: Warning): void => adviseTo(scope ?? room, warning);
    if (++reads === 2 && isOneShot(source)) {
      warn({
        code: 'SOURCE_REUSED',
        message: `"${name}" can be read only once, but was subscribed again, so "${room?.name ?? 'its subscriber'}" misses items. Pass pull a function that opens it.`,
      });
    }
    const controller = typeof source === 'function' ? new AbortController() : undefined;
    const opened =
      typeof source === 'function' ? source(controller?.signal as AbortSignal) : source;
    const queue = (opened as { [PULL]?: () => Observable<T> } | undefined)?.[PULL]?.();
    if (queue) {
      binding.release();
      return void publishing(downstream, () => queue.subscribe(subscriber));
    }
    const iterator = open<T>(opened);
    if (given) stageSubscriberAfter(subscriber)?.join(given);
    const chain = room && binding.watch({ name, supervisor: scope, isPaced: true });
    const isAwaited = onUnsent !== undefined || iterator.isAsync;
    const cleanup = new SourceCleanup(name, scope, onUnsent, isAwaited);
    const reader = new Reader(iterator, subscriber, binding, cleanup);
    const stop = (): void =>
      publishing(undefined, () =>
        cleanup.tieUp(() => {
          reader.stop();
          controller?.abort();
        }),
      );
    const finish = (done: () => void): void => {
      cleanup.reason = GATED;
      reader.finish(stop, done);
    };
    if (!onUnsent) beforeGates(subscriber, finish);
    subscriber.add(() => {
      const reason = chain?.failure ? reasonToLeave(downstream, chain.failure) : downstream?.reason;
      const isLate = !cleanup.reason && reason instanceof DrainTimeoutError;
      // The item of a handler comes back whole.
      if (downstream?.isInHandler) return stop();
      if (room && isLate) warn(ungated(`"${name}"`, room.name));
      // A gate that the library cannot see, such as one on a merged notifier, ends it during the stop.
      cleanup.reason = reason ?? cleanup.reason ?? (scope?.isStopping ? GATED : undefined);
      stop();
    });
    reader.start();
  };

  return new Observable<T>((subscriber) => {
    const binding = bind(subscriber, demand === null ? freeDemand(subscriber) : demand);
    const downstream = downstreamOf(subscriber);
    if (binding) return publishing(undefined, () => read(subscriber, downstream, binding));
    const error = new NoDemandError(name);
    // Something has swallowed the first error, as `retry` does, and would do so for ever.
    if (++refusals === 2)
      adviseTo(given ?? scopeAround(downstream), {
        code: error.code,
        message: error.message,
      });
    throw error;
  });
}

function open<T>(source: unknown): OpenIterator<T> {
  if (!isIterable(source) && isPromiseLike(source)) return openLater(source, open<T>);
  checkSource(source);
  return openIterator<T>(source) as OpenIterator<T>;
}

function checkSource(source: unknown): void {
  refuse(
    isObservable(source),
    'source is an Observable, which cannot be pulled. Pipe it straight into a stage.',
  );
  const takes = 'an iterable, an async iterable, a stream, or a function that returns one';
  check(isIterable(source), 'source', takes, source);
}
