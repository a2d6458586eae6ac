import type { StageSubscriber } from '../engine/stage-subscriber.js';
import { check } from '../support/checks.js';
import type { BufferOptions } from '../policies/options.js';
import type { Scope } from './scope.js';
import { findScope } from './scopes.js';
import type { Shutdown } from './shutdown.js';

/** The options that every stage takes. */
export interface StageOptions<T> extends BufferOptions<T> {
  /**
   * Waits for the stage, aborts it at the deadline, and reports on it. By default it is the one
   * that spawns the pipeline, or else that of another stage in it, or of its gate. Give it where
   * there is none of these, or where `share` or a hand-written operator hides them.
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

/** That of the task or the stage that a subscription leads to. */
export function scopeAround(downstream: StageSubscriber | undefined): Scope | undefined {
  return downstream?.supervisor as Scope | undefined;
}
