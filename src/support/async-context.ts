/** The async context of one moment, such as the values of each `AsyncLocalStorage`. */
export interface AsyncContext {
  runInAsyncScope<This, A, R>(work: (this: This, input: A) => R, self: This, input?: A): R;
}

// Looked up, not imported, so that a browser's bundle needs nothing of Node.
const hooks = globalThis.process?.getBuiltinModule?.('node:async_hooks');

const NO_CONTEXT: AsyncContext = {
  runInAsyncScope: (work, self, input) => work.call(self, input as never),
};

export function currentContext(): AsyncContext {
  return hooks ? new hooks.AsyncResource('rx-drain') : NO_CONTEXT;
}
