import * as angular from '@angular/core';
import {
  Injector,
  inject,
  makeEnvironmentProviders,
  type EnvironmentProviders,
} from '@angular/core';
import { checkKeys, checkOptional } from '../support/checks.js';
import { SHUTDOWN_OPTIONS, Shutdown, type ShutdownOptions } from '../shutdown/shutdown.js';
import { IS_TEST } from './host.js';
import { ownShutdown } from './owner.js';
import { PAGE_OPTIONS, checkPageOptions, type PageOptions } from './page.js';
import { checkAngularVersion } from './version.js';

/** A `Shutdown`'s own options, and what to do about all work under it when the user leaves. */
export interface ProvideShutdownOptions extends ShutdownOptions, PageOptions<unknown> {
  /** Names its stages in its parent's report, as `name/stage`. The default is `'owner'`. */
  name?: string;
}

/**
 * Provides the application's `Shutdown`, for `inject(Shutdown)`. It is the parent of all that
 * `injectShutdown` makes, and is requested when the application is destroyed. In a route's
 * providers it makes a child of the application's.
 *
 * A task that fails requests it, which closes every queue for good, so spawn on it with `critical:
 * false`. `HttpClient` starts no request once its injector is destroyed, so `request` this and
 * await its `done` before you destroy the application.
 *
 * @example
 * ```ts
 * bootstrapApplication(App, { providers: [provideShutdown({ graceMs: 5_000 })] });
 * ```
 */
export function provideShutdown(options: ProvideShutdownOptions = {}): EnvironmentProviders {
  checkAngularVersion();
  checkShutdownOptions(options);
  const useFactory = (): Shutdown =>
    ownShutdown(inject(Injector), options, { optional: true, skipSelf: true });
  return makeEnvironmentProviders([
    { provide: Shutdown, useFactory },
    // So that a bad limit fails at start-up, and not in the first component that needs it.
    angular.provideEnvironmentInitializer(() => void inject(Shutdown)),
  ]);
}

/**
 * For `TestBed`. Work that is under way does not hold up `whenStable`, so a test can answer its
 * requests, and whatever is left ends with the test, in silence.
 *
 * @example
 * ```ts
 * TestBed.configureTestingModule({ providers: [provideShutdownTesting()] });
 * ```
 */
export function provideShutdownTesting(): EnvironmentProviders {
  return makeEnvironmentProviders([{ provide: IS_TEST, useValue: true }]);
}

/** The limits are checked by the `Shutdown` itself. */
export function checkShutdownOptions(options: ProvideShutdownOptions, more: string[] = []): void {
  checkKeys('Shutdown', options, [...SHUTDOWN_OPTIONS, ...PAGE_OPTIONS, 'name', ...more]);
  checkOptional('string', { name: options.name });
  checkPageOptions(options);
}
