import { check } from '../support/checks.js';
import type { BufferOptions } from '../policies/options.js';
import type { Scope } from './scope.js';
import { findScope } from './scopes.js';
import type { Shutdown } from './shutdown.js';

/** The options that every stage takes. */
export interface StageOptions<T> extends BufferOptions<T> {
  /**
   * Waits for the stage, aborts it at the deadline, and reports on it. It does not gate the source:
   * that is `takeUntil`'s job, so that a later stage drains an earlier one.
   */
  shutdown?: Shutdown;
}

/** The inside of a `Shutdown`, for the rest of the library. */
export function scopeOf(shutdown: Shutdown): Scope {
  const scope = findScope(shutdown);
  check(scope !== undefined, 'shutdown', 'a Shutdown', shutdown);
  return scope;
}

export function optionalScopeOf(shutdown: Shutdown | undefined): Scope | undefined {
  return shutdown === undefined ? undefined : scopeOf(shutdown);
}
