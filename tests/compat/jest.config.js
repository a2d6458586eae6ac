const quick = require('../../jest.config.js');

/** Needs a registry, Node 24 for the newest Angular, and `bun` and `deno` on the PATH. */
module.exports = {
  ...quick,
  rootDir: '../..',
  roots: ['<rootDir>/tests/compat'],
  testPathIgnorePatterns: ['/node_modules/'],
  testTimeout: 600_000,
  globalSetup: '<rootDir>/tests/compat/pack.js',
  globalTeardown: '<rootDir>/tests/compat/clean-up.js',
};
