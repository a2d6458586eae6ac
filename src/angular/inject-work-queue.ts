import { signal, untracked, type Injector, type Signal } from '@angular/core';
import { Observable } from 'rxjs';
import type { StageView } from '../engine/interfaces.js';
import { checkQueueOptions, type WorkQueueOptions } from '../queue/options.js';
import type { QueueStats } from '../queue/stats.js';
import { WorkQueue } from '../queue/work-queue.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { PAGE_OPTIONS, checkPageOptions, watchPage, type PageOptions } from './page.js';
import { ownQueue, refuseLimits } from './queue-owner.js';
import { checkAngularVersion } from './version.js';

export interface InjectWorkQueueOptions<T> extends WorkQueueOptions<T>, PageOptions<T> {
  /**
   * Decides when the queue closes, and sets its deadline. It comes from `injectShutdown` or
   * `inject(Shutdown)`. The default is a new `injectShutdown()`.
   */
  shutdown?: Shutdown;
  /** The owner's injector, for a call outside an injection context. */
  injector?: Injector;
}

const ANGULAR_OPTIONS = [...PAGE_OPTIONS, 'injector'];

/** A `WorkQueue` whose `stats` is a signal. */
export interface SignalWorkQueue<T, R = unknown> extends WorkQueue<T, R> {
  /** The latest value of `stats$`. A template, `computed` or `effect` that reads it follows it. */
  readonly stats: Signal<QueueStats>;
}

/**
 * Makes a `WorkQueue` that closes when the calling component, directive or service is destroyed,
 * and then drains up to the deadline. If the owner is destroyed already, the queue is closed.
 *
 * Do not put `takeUntilDestroyed` after `consume`: that would cancel the drain.
 *
 * An idle queue runs the handler within the call that sends. `offer`, `put` and `submit` do so
 * untracked; wrap any other way of sending from an `effect` in `untracked`.
 *
 * @example
 * ```ts
 * const saves = injectWorkQueue<Draft>({ onAbandon: keepLocally });
 * saves.consume((draft) => http.put('/api/draft', draft)).subscribe({ error: showError });
 * ```
 */
export function injectWorkQueue<T, R = unknown>(
  options: InjectWorkQueueOptions<T> = {},
): SignalWorkQueue<T, R> {
  checkAngularVersion();
  refuseLimits(options);
  checkQueueOptions(options, ANGULAR_OPTIONS);
  checkPageOptions(options);
  const { injector, shutdown, release } = ownQueue(injectWorkQueue, options);

  // A queue keeps its stage to itself, but tells its scope of it, unless it comes too late.
  const stopLooking = scopeOf(shutdown).watch({
    joined: ({ stage }) => stage && showToPage(stage as StageView<T>, injector, options),
  });
  const own = Object.entries(options).filter(([name]) => !ANGULAR_OPTIONS.includes(name));
  const queue = new WorkQueue<T, R>({ ...Object.fromEntries(own), shutdown });
  stopLooking();

  const stats = signal(queue.stats());
  queue.stats$.subscribe({
    // The queue may change while a template or a `computed` runs, where writes are forbidden.
    next: (latest) => untracked(() => stats.set(latest)),
    complete: release,
  });
  const submit$ = queue.submit$.bind(queue);
  return Object.assign(queue, {
    stats: stats.asReadonly(),
    offer: untracking(queue.offer.bind(queue)),
    put: untracking(queue.put.bind(queue)),
    submit: untracking(queue.submit.bind(queue)),
    submit$: (...args: Parameters<typeof submit$>) => {
      const results$ = submit$(...args);
      return new Observable<R>(untracking((subscriber) => results$.subscribe(subscriber)));
    },
  });
}

function showToPage<T>(stage: StageView<T>, injector: Injector, options: PageOptions<T>): void {
  const page = watchPage(injector, options);
  if (!page) return;
  page.add(stage, stage.name);
  stage.watch({ ended: page.stop });
}

/**
 * An idle queue runs its handler within the sender's call. An `effect` that sends would thus depend
 * on the signals that the handler reads, and send its item again when one of them changed.
 */
function untracking<A extends unknown[], R>(send: (...args: A) => R): (...args: A) => R {
  return (...args) => untracked(() => send(...args));
}
