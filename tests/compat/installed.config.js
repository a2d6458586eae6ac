const quick = require('../../jest.config.js');

/** Runs the project's own suites on the packages that are installed in `COMPAT_PROJECT`. */
module.exports = {
  ...quick,
  rootDir: '../..',
  moduleNameMapper: Object.fromEntries(
    Object.entries(quick.moduleNameMapper).filter(([name]) => !name.includes('rx-drain')),
  ),
  resolver: '<rootDir>/tests/compat/resolver.js',
};
