/** @module rx-drain/angular */
export {
  injectIndexedDbQueue,
  type InjectIndexedDbQueueOptions,
  type SignalIndexedDbQueue,
} from './inject-indexed-db-queue.js';
export { injectShutdown, type InjectShutdownOptions } from './inject-shutdown.js';
export {
  injectWorkQueue,
  type InjectWorkQueueOptions,
  type SignalWorkQueue,
} from './inject-work-queue.js';
export type { PageOptions, Unfinished } from './page.js';
export {
  provideShutdown,
  provideShutdownTesting,
  type ProvideShutdownOptions,
} from './provide-shutdown.js';
