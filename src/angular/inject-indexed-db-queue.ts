/*
 * An `IndexedDbQueue` with an owner and signals.
 *
 * Invariants:
 * - `state` is open or failed as the latest count went, from the first one until the queue has closed.
 * - With no page, or no owner left, no storage is opened: the caller gets a closed stand-in.
 */
import { NgZone, PLATFORM_ID, signal, untracked, type Injector, type Signal } from '@angular/core';
import { retry, tap } from 'rxjs';
import type { StoreError } from '../durable/errors.js';
import {
  INDEXED_DB_KEYS,
  IndexedDbQueue,
  type IndexedDbQueueOptions,
} from '../durable/indexeddb/indexeddb-queue.js';
import type { DurableStats } from '../durable/interfaces.js';
import { checkDurableOptions } from '../durable/queue.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { closedQueue, noCounts } from './closed-queue.js';
import { ownQueue, refuseLimits } from './queue-owner.js';
import { checkAngularVersion } from './version.js';
import { ZoneBorder } from './zone-border.js';

/** How long after a failed count the storage is tried again. */
const RECOUNT_MS = 5_000;

export interface InjectIndexedDbQueueOptions<T> extends IndexedDbQueueOptions<T> {
  /**
   * Decides when the queue closes, and sets its deadline. It comes from `injectShutdown` or
   * `inject(Shutdown)`. The default is a new `injectShutdown()`.
   */
  shutdown?: Shutdown;
  /** The owner's injector, for a call outside an injection context. */
  injector?: Injector;
}

/** An `IndexedDbQueue` with signals for what it holds, and for whether it works. */
export interface SignalIndexedDbQueue<T> extends IndexedDbQueue<T> {
  /**
   * The latest value of `stats$`, or zeros until there is one. It is a new object after every change
   * in any tab, so a `resource` or an `effect` that reads it can call `list` again.
   */
  readonly counts: Signal<DurableStats>;
  /**
   * `'opening'` until the counts are known, and `'failed'` while the storage cannot be read. It
   * then tries every 5 seconds. It is `'closed'` on the server, so show that and `'opening'` alike,
   * or the page flickers.
   */
  readonly state: Signal<'opening' | 'open' | 'failed' | 'closed'>;
  /** Why the storage cannot be read, or else `undefined`. */
  readonly error: Signal<StoreError | undefined>;
}

/**
 * Makes an `IndexedDbQueue` that closes when the calling component, directive or service is
 * destroyed. Its consumers then drain up to the deadline, and what is left stays stored.
 *
 * On the server, or if the owner is destroyed already, the queue is closed and empty: `consume`
 * completes at once, and `put` rejects with `QueueClosedError`.
 *
 * @example
 * ```ts
 * const outbox = injectIndexedDbQueue<Note>({ name: 'outbox' });
 * outbox.consume((note) => http.put(`/api/notes/${note.id}`, note)).subscribe({ error: showError });
 * await outbox.put(note);
 * ```
 */
export function injectIndexedDbQueue<T>(
  options: InjectIndexedDbQueueOptions<T>,
): SignalIndexedDbQueue<T> {
  checkAngularVersion();
  refuseLimits(options);
  checkDurableOptions('injectIndexedDbQueue', options, [...INDEXED_DB_KEYS, 'injector']);
  const { injector, shutdown, release } = ownQueue(injectIndexedDbQueue, options);
  const standIn = (advice: string): SignalIndexedDbQueue<T> => {
    release();
    return Object.assign(closedQueue<T>(options.name, advice), {
      counts: signal(noCounts()).asReadonly(),
      state: signal('closed' as const).asReadonly(),
      error: signal(undefined).asReadonly(),
    });
  };
  if (scopeOf(shutdown).sequence.isOver('consumers')) {
    return standIn('Its owner or its shutdown has ended.');
  }
  if (injector.get(PLATFORM_ID) !== 'browser') {
    return standIn('A server has no IndexedDB. Put items in the browser only.');
  }

  const border = new ZoneBorder(injector.get(NgZone));
  const own = { ...options, shutdown, onDeadLetter: border.admit(options.onDeadLetter) };
  delete own.injector;
  const queue = border.outside(() => new IndexedDbQueue<T>(own));
  guard(queue, border);
  return withSignals(queue, border, release);
}

/** Lets nothing reach the queue except across the border. */
function guard<T>(queue: IndexedDbQueue<T>, border: ZoneBorder): void {
  for (const name of METHODS) {
    Object.assign(queue, { [name]: border.method((queue[name] as () => unknown).bind(queue)) });
  }
  Object.assign(queue, {
    consume: border.consumer(queue.consume.bind(queue)),
    consumeBatches: border.consumer(queue.consumeBatches.bind(queue)),
    stats$: border.stream(queue.stats$),
  });
}

const METHODS = [
  ...(['put', 'remove', 'list', 'join', 'stats', 'close', 'deadLetters'] as const),
  ...(['requeueDeadLetter', 'requeueDeadLetters'] as const),
  ...(['deleteDeadLetter', 'deleteDeadLetters'] as const),
];

function withSignals<T>(
  queue: IndexedDbQueue<T>,
  border: ZoneBorder,
  onClosed: () => void,
): SignalIndexedDbQueue<T> {
  const counts = signal(noCounts());
  const state = signal<'opening' | 'open' | 'failed' | 'closed'>('opening');
  const error = signal<StoreError | undefined>(undefined);
  // A signal brings its own change detection, and only to the views that read it.
  const show = tap<DurableStats>({
    next: (latest) => {
      counts.set({ ...latest });
      error.set(undefined);
      state.set('open');
    },
    // This one may come at once, while a template or a `computed` runs, where writes are forbidden.
    error: (cause: StoreError) =>
      untracked(() => {
        error.set(cause);
        state.set('failed');
      }),
  });
  const watch = border.outside(() =>
    queue.stats$.pipe(show, retry({ delay: RECOUNT_MS })).subscribe(),
  );
  // Not at the end of `stats$`, which a failed queue is not following.
  const close = queue.close.bind(queue);
  return Object.assign(queue, {
    counts: counts.asReadonly(),
    state: state.asReadonly(),
    error: error.asReadonly(),
    close: async () => {
      await close();
      watch.unsubscribe();
      state.set('closed');
      onClosed();
    },
  });
}
