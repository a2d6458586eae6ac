/** @module rx-drain/node */
export { ConnectionsDestroyedError, drainServer, type DrainServerOptions } from './drain-server.js';
export { handleSignals, type HandleSignalsOptions } from './handle-signals.js';
export { runJob, runService, type RunOptions } from './run.js';
export { statusHandler, type StatusHandlerOptions } from './status-handler.js';
