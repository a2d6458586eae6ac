import { Injector, assertInInjectionContext, inject } from '@angular/core';
import type { Shutdown } from '../shutdown/shutdown.js';
import { ownShutdown } from './owner.js';
import { checkShutdownOptions, type ProvideShutdownOptions } from './provide-shutdown.js';
import { checkAngularVersion } from './version.js';

export interface InjectShutdownOptions extends ProvideShutdownOptions {
  /** The owner's injector, for a call outside an injection context. */
  injector?: Injector;
}

/**
 * Makes a `Shutdown` that is requested when the calling component, directive or service is
 * destroyed. Where `takeUntilDestroyed` cancels accepted work, this drains it up to the deadline.
 *
 * Each call makes a new one: a child of the provided `Shutdown`, if there is one. If the owner is
 * destroyed already, it has stopped.
 *
 * Its work registers with `PendingTasks`, so `whenStable` and server rendering wait for running
 * items, for those that wait for `lingerMs` or `rate`, and for a drain. They do not wait for paused
 * items, for IndexedDB or for a source's next item. On a server, what is left when the application
 * ends is handed back, and `ErrorHandler` is told.
 *
 * Its timers wait outside Angular's zone, and enter it only for work that began inside. A hidden
 * tab throttles them, which delays retries and the deadline.
 *
 * @example
 * ```ts
 * const shutdown = injectShutdown({ graceMs: 5_000 });
 * shutdown.spawn('autosave', () =>
 *   edits$.pipe(takeUntil(shutdown.requested$), boundedConcatMap(save)),
 * );
 * ```
 */
export function injectShutdown(options: InjectShutdownOptions = {}): Shutdown {
  checkAngularVersion();
  checkShutdownOptions(options, ['injector']);
  if (!options.injector) assertInInjectionContext(injectShutdown);
  return ownShutdown(options.injector ?? inject(Injector), options);
}
