import type { INestApplicationContext } from '@nestjs/common';
import { EMPTY, concat, concatMap, defer, from, throwError, type Observable } from 'rxjs';
import { PROCESS_OPTIONS, handleSignals } from '../node/handle-signals.js';
import type { HandleSignalsOptions } from '../node/handle-signals.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { Shutdown } from '../shutdown/shutdown.js';
import { checkKeys, checkOptional, refuse } from '../support/checks.js';
import { awaitable } from '../support/user-code.js';

/** The options of `handleSignals`. `flushMs` limits Nest's hooks and `onReport` together. */
export type DrainAppOptions = Omit<HandleSignalsOptions, 'kind'>;

/** What Nest's application has, and does not declare. */
interface NestInternals {
  close(signal?: string): Promise<void>;
  unsubscribeFromProcessSignals(): void;
  container: { getModules(): Map<string, { providers: Map<unknown, unknown> }> };
}

/**
 * Runs a Nest application as a service. A signal or a failed task starts one drain; then Nest's
 * hooks run once, and the process exits, with 0 if the stop was clean. It takes the place of
 * `enableShutdownHooks`, which then does nothing. The application must import `DrainModule`.
 *
 * @returns The application's `Shutdown`.
 *
 * @example
 * ```ts
 * const app = await NestFactory.create(AppModule);
 * drainApp(app);
 * await app.listen(8080);
 * ```
 */
export function drainApp(app: INestApplicationContext, options: DrainAppOptions = {}): Shutdown {
  checkKeys('drainApp', options, PROCESS_OPTIONS);
  checkOptional('function', { onReport: options.onReport });
  const internals = app as unknown as NestInternals;
  // If `get` fails, Nest ends the process.
  const modules = [...internals.container.getModules().values()];
  const isProvided = modules.some(({ providers }) => providers.has(Shutdown));
  refuse(!isProvided, "drainApp needs DrainModule.forRoot() among the root module's imports.");
  const shutdown = app.get(Shutdown);
  let closed: Promise<void> | undefined;

  /** The application is a proxy, which ignores assignments and looks a method up when it is called. */
  function shadow(name: string, value: () => unknown): void {
    Object.defineProperty(app, name, { value, configurable: true, writable: true });
  }
  function close(signal?: string): Promise<void> {
    Reflect.deleteProperty(app, 'close');
    const closing = internals.close(signal);
    shadow('close', closeByHand);
    return closing;
  }

  function onReport(report: ShutdownReport): Observable<unknown> {
    const signal = /^SIG[A-Z\d]+$/.exec(typeof report.reason === 'string' ? report.reason : '');
    const reported$ = defer(() => awaitable(options.onReport?.(report)) ?? EMPTY);
    const failure = (closed ??= close(signal?.[0])).then(
      () => EMPTY,
      (error) => throwError(() => error),
    );
    // A hook that fails must not keep the report from being told.
    return from(failure).pipe(concatMap((failed$) => concat(reported$, failed$)));
  }
  const uninstall = handleSignals(shutdown, { ...options, kind: 'service', onReport });

  /** The program has closed the application itself, and goes on from there. */
  function closeByHand(signal?: string): Promise<void> {
    return (closed ??=
      shutdown.state === 'running' ? close(signal).finally(uninstall) : close(signal));
  }
  // Nest's own listeners would run the hooks a second time, and then raise the signal again.
  internals.unsubscribeFromProcessSignals();
  shadow('enableShutdownHooks', () => app);
  shadow('close', closeByHand);
  return shutdown;
}
