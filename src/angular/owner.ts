import { DestroyRef, EnvironmentInjector, type InjectOptions, type Injector } from '@angular/core';
import { scopeOf } from '../shutdown/scope-of.js';
import { Shutdown, shutdownOptionsOf, type ShutdownOptions } from '../shutdown/shutdown.js';
import { hostOf } from './host.js';
import { watchPage, type PageOptions } from './page.js';

const REASON = 'destroyed';

/** A destroyed environment injector throws at any `get`, even that of its `DestroyRef`. */
export function isDestroyed(injector: Injector): boolean {
  return injector instanceof EnvironmentInjector
    ? injector.destroyed
    : hasEnded(injector.get(DestroyRef));
}

function hasEnded(owner: DestroyRef): boolean {
  if (owner.destroyed !== undefined) return owner.destroyed;
  // A view's `DestroyRef` has no `destroyed` before Angular 20.1. Once it is destroyed, it either
  // refuses a callback or calls it at once, depending on the release.
  let isCalled = false;
  try {
    owner.onDestroy(() => (isCalled = true))();
    return isCalled;
  } catch {
    return true;
  }
}

/**
 * Makes a shutdown that is requested when the injector's owner is destroyed.
 *
 * @param lookUp - Where to look for its parent.
 */
export function ownShutdown(
  injector: Injector,
  options: ShutdownOptions & PageOptions<unknown> & { name?: string },
  lookUp?: InjectOptions,
): Shutdown {
  const own = shutdownOptionsOf(options);
  if (isDestroyed(injector)) {
    const late = new Shutdown(own);
    late.request(REASON);
    return late;
  }
  const parent = injector.get<Shutdown | null>(Shutdown, null, lookUp);
  const shutdown = parent?.child(options.name ?? 'owner', own) ?? new Shutdown(own);
  if (shutdown.state === 'stopped') return shutdown;

  const scope = scopeOf(shutdown);
  const host = hostOf(scope, injector);
  host.awaitDrain(scope);
  const page = watchPage(injector, options);
  if (page) scope.watch({ adopted: page.add, stopped: page.stop });

  const destroyRef = injector.get(DestroyRef);
  const unregister = destroyRef.onDestroy(() => {
    host.endIfOrphaned();
    // Queues close after the owner's other callbacks, as that of `takeUntilDestroyed`, which ends a debounce.
    const hasQueue = [...scope.walk()].some(([{ stage }]) => stage?.intake?.senders);
    if (hasQueue && shutdown.state === 'running')
      shutdown.on('requests', REASON, () => Promise.resolve());
    shutdown.request(REASON);
  });
  shutdown.report$.subscribe(() => {
    if (!hasEnded(destroyRef)) unregister();
  });
  return shutdown;
}
