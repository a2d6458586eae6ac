import { isObservable, merge } from 'rxjs';
import { checkKeys, checkType } from '../support/checks.js';
import { awaitable, isPromiseLike } from '../support/user-code.js';
import { SHUTDOWN_OPTIONS, Shutdown, type ShutdownOptions } from '../shutdown/shutdown.js';
import { PROCESS_OPTIONS, handleSignals, type HandleSignalsOptions } from './handle-signals.js';

/** The options of `Shutdown` and of `handleSignals`, which gets its `kind` from the function. */
export interface RunOptions extends ShutdownOptions, Omit<HandleSignalsOptions, 'kind'> {}

/**
 * Runs a program that has an end of its own. It makes the `Shutdown`, handles signals, and runs
 * `main` as the main task. The process exits with 0 only if that ran to its end and the report is `ok`.
 *
 * @param main - Is called at once, and may be async. An Observable that it returns or resolves to,
 * or each of an array, is subscribed, and its stages join the shutdown. Any other result is ignored.
 * @returns The `Shutdown` that `main` is given.
 *
 * @example
 * ```ts
 * runJob((shutdown) => pull(readOrders).pipe(takeUntil(shutdown.requested$), boundedConcatMap(save)));
 * ```
 */
export function runJob(main: (shutdown: Shutdown) => unknown, options: RunOptions = {}): Shutdown {
  checkType('main', main, 'function');
  const shutdown = install('runJob', 'job', options);
  void shutdown.spawn('main', () => awaitable(whenReady(main(shutdown), (value) => value)), {
    main: true,
  });
  return shutdown;
}

/**
 * Runs a program that goes on until it is stopped. It makes the `Shutdown`, handles signals, and
 * calls `start`. The process exits with 0 if the stop was clean.
 *
 * @param start - Is called at once, and may be async. A stop waits for it before it closes anything,
 * so it must end when the service has started. An Observable that it returns or resolves to, or an
 * array of them, runs on as a task. Any other result is ignored.
 * @returns The `Shutdown` that `start` is given.
 *
 * @example
 * ```ts
 * runService((shutdown) => {
 *   drainServer(app.listen(8080), shutdown);
 *   return orders.consume(save);
 * });
 * ```
 */
export function runService(
  start: (shutdown: Shutdown) => unknown,
  options: RunOptions = {},
): Shutdown {
  checkType('start', start, 'function');
  const shutdown = install('runService', 'service', options);
  const runOn = (value: unknown): void => {
    // It runs even if the stop has begun, as the start-up may have left items in a queue.
    if (isObservable(value)) void shutdown.spawn('pipeline', () => value);
  };
  const startUp = (): PromiseLike<void> | void => whenReady(start(shutdown), runOn);
  void shutdown.spawn('start-up', startUp, { phase: 'traffic' });
  return shutdown;
}

/** Passes on what a function has returned or resolves to. Several Observables become one. */
export function whenReady<R>(result: unknown, use: (value: unknown) => R): R | PromiseLike<R> {
  const ready = (value: unknown): R =>
    use(
      Array.isArray(value) && value.some(isObservable)
        ? merge(...value.filter(isObservable))
        : value,
    );
  return isPromiseLike(result) ? result.then(ready) : ready(result);
}

/** Both calls check their options before either touches the process. */
function install(owner: string, kind: HandleSignalsOptions['kind'], options: RunOptions): Shutdown {
  checkKeys(owner, options, [...SHUTDOWN_OPTIONS, ...PROCESS_OPTIONS]);
  const { onReport, signals, flushMs, watchdog, ...shutdownOptions } = options;
  const shutdown = new Shutdown(shutdownOptions);
  handleSignals(shutdown, { kind, onReport, signals, flushMs, watchdog });
  return shutdown;
}
