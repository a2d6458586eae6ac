import { nestSuite } from '../node/nest-suite.js';
import { Child } from '../node/process.js';
import { Project } from './project.js';
import { NEST } from './versions.js';

const PARTS = ['common', 'core', 'testing', 'platform-express', 'platform-fastify'];

describe.each(NEST)('Nest %s', (version) => {
  let service: string;
  beforeAll(() => {
    const packages = PARTS.map((part) => `@nestjs/${part}@${version}`);
    service = new Project(...packages, 'reflect-metadata').add('nest.mjs');
  });
  nestSuite((...args) => new Child([service, ...args]));
});
