const quick = require('../jest.config.js');

/** The suites that start processes, pack the library or are too slow for `npm test`. */
module.exports = {
  ...quick,
  rootDir: '..',
  testMatch: ['**/*.integration.test.ts'],
  testPathIgnorePatterns: quick.testPathIgnorePatterns.filter(
    (pattern) => !pattern.includes('integration'),
  ),
};
