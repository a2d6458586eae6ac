import type { Scope } from './scope.js';

/** Kept apart from the class, so that a bundle with stages but no `Shutdown` leaves that out. */
const scopes = new WeakMap<object, Scope>();

export function registerScope(shutdown: object, scope: Scope): void {
  scopes.set(shutdown, scope);
}

export function findScope(shutdown: object): Scope | undefined {
  return scopes.get(shutdown);
}
