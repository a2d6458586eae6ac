import type { IncomingMessage, ServerResponse } from 'node:http';
import { checkKeys, checkOptional, checkType } from '../support/checks.js';
import { isPromiseLike } from '../support/user-code.js';
import { summarize } from '../support/printable.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';

export interface StatusHandlerOptions {
  /**
   * Whether the service can take requests, asked at each probe of `/ready`. It must answer at once:
   * a promise, or an error, counts as not ready. By default a running service is ready.
   */
  ready?: () => boolean;
}

/**
 * Makes a request listener for probes and for `rx-drain top`. Serve it on a private port: it has no
 * authentication, and `/status` names your stages and tasks.
 *
 * - `/live` is always 200, so that nothing restarts a process that is draining.
 * - `/ready` is 200 while `ready()` is true and no shutdown is requested, and otherwise 503.
 * - `/status` is `shutdown.snapshot()` as JSON, with `eventLoopDelayMs`: the longest delay of about
 *   the last two seconds. That is measured only while someone asks, so at first it is `null`.
 *
 * @example
 * ```ts
 * const status = statusHandler(shutdown, { ready: () => server.listening });
 * createServer(status).listen(9090, '127.0.0.1').unref();
 * ```
 */
export function statusHandler(
  shutdown: Shutdown,
  options: StatusHandlerOptions = {},
): (request: IncomingMessage, response: ServerResponse) => void {
  const { sequence } = scopeOf(shutdown);
  checkKeys('statusHandler', options, ['ready']);
  const { ready = () => true } = options;
  checkOptional('function', { ready });
  return ({ method, url = '' }, response) => {
    const send = (status: number, body: string, type = 'text/plain'): void => {
      response.writeHead(status, { 'content-type': type, 'cache-control': 'no-store' });
      response.end(`${body}\n`);
    };
    const [path] = url.split('?');
    if (path !== '/live' && path !== '/ready' && path !== '/status') {
      send(404, 'Not found. There are /live, /ready and /status.');
    } else if (method !== 'GET' && method !== 'HEAD') {
      response.setHeader('allow', 'GET, HEAD');
      send(405, 'Use GET or HEAD.');
    } else if (path === '/status') {
      const status = { ...shutdown.snapshot(), eventLoopDelayMs: eventLoopDelayMs() };
      send(200, JSON.stringify(status), 'application/json');
    } else if (path === '/live') send(200, 'live');
    else if (sequence.state === 'running') send(...readiness(ready));
    else send(503, sequence.state);
  };
}

function readiness(ready: () => unknown): [status: number, body: string] {
  try {
    const isReady = ready();
    // Its rejection would be unhandled, and a probe must not stop the process.
    if (isPromiseLike(isReady)) isReady.then(undefined, () => {});
    checkType("ready's result", isReady, 'boolean');
    return isReady ? [200, 'ready'] : [503, 'not ready'];
  } catch (error) {
    return [503, `not ready: ${summarize(error)}`];
  }
}

const TICK_MS = 20;
const TICKS_KEPT = 100;
const TICKS_UNREAD = 500;

/** One for all handlers, as there is one event loop. It ends itself once nobody reads it. */
let sampler: { delays: number[]; unread: number } | undefined;

function eventLoopDelayMs(): number | null {
  sampler ??= startSampler();
  sampler.unread = 0;
  return sampler.delays.length > 0 ? Math.round(Math.max(0, ...sampler.delays)) : null;
}

/** `monitorEventLoopDelay` has no sliding window, and misses a stall that follows its `reset`. */
function startSampler(): NonNullable<typeof sampler> {
  const own = { delays: [] as number[], unread: 0 };
  let last = performance.now();
  const timer = setInterval(() => {
    const time = performance.now();
    if (own.delays.push(time - last - TICK_MS) > TICKS_KEPT) own.delays.shift();
    last = time;
    if (++own.unread < TICKS_UNREAD) return;
    clearInterval(timer);
    sampler = undefined;
  }, TICK_MS).unref();
  return own;
}
