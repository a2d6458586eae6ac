/**
 * The quick suite. Slow suites, and those that need a server or a browser, have scripts of their
 * own, which extend this file.
 */
module.exports = {
  roots: ['<rootDir>/src', '<rootDir>/marble-tests', '<rootDir>/tests'],
  testMatch: ['**/*.test.ts'],
  testPathIgnorePatterns: [
    '/node_modules/',
    '<rootDir>/tests/(brokers|browser|compat|postgres)/',
    '\\.integration\\.test\\.ts$',
  ],
  setupFilesAfterEnv: ['<rootDir>/tests/quiet.js'],
  // Failures are repeated at the end, where a log that is cut short still shows them.
  reporters: [['default', { summaryThreshold: 0 }]],
  testTimeout: 60_000,
  moduleNameMapper: {
    '^rx-drain$': '<rootDir>/src/index.ts',
    '^rx-drain/(sqlite|postgres|indexeddb|rabbitmq|bullmq)$': '<rootDir>/src/durable/$1/index.ts',
    '^rx-drain/(\\w+)$': '<rootDir>/src/$1/index.ts',
    '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1'],
  },
  transform: {
    '\\.ts$': ['ts-jest', { tsconfig: { rootDir: '.' } }],
    // Angular and NgRx ship ES modules only.
    '\\.mjs$': ['babel-jest', { plugins: ['@babel/plugin-transform-modules-commonjs'] }],
  },
  transformIgnorePatterns: ['/node_modules/(?!@angular/|@ngrx/)'],
};
