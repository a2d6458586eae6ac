module.exports = {
  ...require('../../jest.config.js'),
  rootDir: '../..',
  roots: ['<rootDir>/tests/brokers'],
  // matrix.sh varies no driver that these examples use. `npm run test:brokers` lifts this.
  testPathIgnorePatterns: ['/node_modules/', '/tests/brokers/examples/'],
  maxWorkers: 1,
};
