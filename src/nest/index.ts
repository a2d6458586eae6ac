/** @module rx-drain/nest */
export { drainApp, type DrainAppOptions } from './drain-app.js';
export {
  DrainModule,
  type DrainModuleAsyncOptions,
  type DrainModuleOptions,
} from './drain-module.js';
