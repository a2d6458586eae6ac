// What the conformance suite and Jest's `expect` use of Node, for a page.
module.exports = {
  setTimeout: (ms, value, { signal } = {}) =>
    new Promise((resolve, reject) => {
      setTimeout(resolve, ms, value);
      signal?.addEventListener('abort', () => reject(signal.reason));
    }),
  setImmediate: () => new Promise((resolve) => setTimeout(resolve)),
  randomUUID: () => crypto.randomUUID(),
  isPromise: (value) => typeof value?.then === 'function',
  // A page has no folders, and shows a stack as it is.
  tmpdir: () => '',
  join: () => '',
  mkdtempSync: () => '',
  rmSync() {},
  separateMessageFromStack: (stack) => ({ message: '', stack }),
  formatStackTrace: (stack) => stack,
};
