import { Injector, assertInInjectionContext, inject } from '@angular/core';
import { refuse } from '../support/checks.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { findHost } from './host.js';
import { isDestroyed, ownShutdown } from './owner.js';

interface QueueOwner {
  injector: Injector;
  /** Closes the queue. It has stopped if the owner is destroyed already. */
  shutdown: Shutdown;
  /** For when the queue has ended: a service that makes one for each job must not collect them. */
  release(): void;
}

export function refuseLimits(options: object): void {
  for (const limit of ['graceMs', 'cleanupMs']) {
    const message = `${limit} is an option of injectShutdown(); pass that as shutdown.`;
    refuse(limit in Object(options), message);
  }
}

/** @param caller - The public function, for Angular's error outside an injection context. */
export function ownQueue(
  caller: (options: never) => unknown,
  options: { shutdown?: Shutdown; injector?: Injector },
): QueueOwner {
  if (!options.injector) assertInInjectionContext(caller);
  const injector = options.injector ?? inject(Injector);
  const shared = isDestroyed(injector) ? undefined : options.shutdown;
  const shutdown = shared ?? ownShutdown(injector, {});
  const scope = scopeOf(shutdown);
  refuse(
    shutdown.state !== 'stopped' && !findHost(scope),
    'shutdown must come from injectShutdown() or inject(Shutdown), so that Angular waits for it.',
  );
  const release = (): void => {
    if (!shared) shutdown.request('the queue ended');
  };
  return { injector, shutdown, release };
}
