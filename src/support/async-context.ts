/** The async context of one moment, such as the values of each `AsyncLocalStorage`. */
export interface AsyncContext {
  runInAsyncScope<This, R>(work: (this: This) => R, self: This): R;
}

// Looked up, not imported, so that a browser's bundle needs nothing of Node.
const hooks = globalThis.process?.getBuiltinModule?.('node:async_hooks');

/** @returns Nothing on a platform that has no async context. */
export function currentContext(): AsyncContext | undefined {
  return hooks && new hooks.AsyncResource('rx-drain');
}
