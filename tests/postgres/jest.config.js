module.exports = {
  ...require('../brokers/jest.config.js'),
  roots: ['<rootDir>/tests/postgres'],
};
