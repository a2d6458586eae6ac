// Many tests fail a task or miss a deadline on purpose, which the library prints. Those that care spy.
const { error } = console;
console.error = (...args) =>
  (typeof args[0] === 'string' && args[0].startsWith('rx-drain: ')) || error(...args);
