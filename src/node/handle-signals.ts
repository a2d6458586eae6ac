/*
 * Ties a `Shutdown` to the process: what starts the drain, and how the process ends after it.
 *
 * Invariants:
 * - Every listener, timer and thread belongs to one subscription, so uninstalling leaves nothing.
 * - The exit code is 0 only if the report was ok and nothing went wrong after it.
 * - Only a second deliberate signal cuts a drain short. No error does.
 */
import {
  EMPTY,
  Observable,
  ReplaySubject,
  Subscription,
  catchError,
  concat,
  concatMap,
  defer,
  first,
  from,
  interval,
  merge,
  of,
  takeUntil,
  tap,
  timer,
} from 'rxjs';
import { checkDuration, checkOptional, checkType, refuse } from '../support/checks.js';
import { now } from '../support/clock.js';
import { awaitable } from '../support/user-code.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Scope } from '../shutdown/scope.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { DEFAULT_SIGNALS, checkSignals, deliberateSignals } from './signals.js';
import { watchdog } from './watchdog.js';

export interface HandleSignalsOptions {
  /** Gets the report before the process ends. A returned promise or Observable is waited for. */
  onReport?: (report: ShutdownReport) => unknown;
  /** The default is SIGINT, SIGTERM, SIGHUP and, on Windows, SIGBREAK. */
  signals?: readonly NodeJS.Signals[];
  /**
   * How long `onReport` may take and, after a signal or a crash, how long the reader of stdout and
   * stderr may take. The default is 10,000.
   */
  flushMs?: number;
  /**
   * Whether a thread ends the process if the event loop is blocked past `graceMs + cleanupMs`. It
   * starts only with the shutdown. The default is `true`.
   */
  watchdog?: boolean;
}

/** Stopping a stage, a task or a child takes time too, and thousands of them are no blocked loop. */
const OWN_WORK_MS = 0.5;

let isInstalled = false;

/**
 * Drains on a signal, a crash or an empty event loop, and then ends the process: with exit code 0
 * for an `ok` report, else 1. A second signal forces, unless it is an echo of the first.
 *
 * @returns A function that removes every listener, and calls off the exit.
 *
 * @example
 * ```ts
 * handleSignals(shutdown, { onReport: (report) => console.log(formatReport(report)) });
 * ```
 */
export function handleSignals(shutdown: Shutdown, options: HandleSignalsOptions = {}): () => void {
  const scope = scopeOf(shutdown);
  checkType('options', options, 'object');
  const {
    onReport,
    signals = DEFAULT_SIGNALS,
    flushMs = 10_000,
    watchdog: watches = true,
  } = options;
  checkOptional('function', { onReport });
  checkOptional('boolean', { watchdog: watches });
  checkDuration('flushMs', flushMs, 1);
  checkSignals(signals);
  refuse(
    isInstalled,
    'handleSignals is already installed, and one shutdown would end the process under the other. ' +
      'Make the second a child() of the first, or uninstall the first.',
  );

  const installed = new Subscription(() => (isInstalled = false));
  /** Emits once somebody waits for the process to end. */
  const urged = new ReplaySubject<void>(1);
  let signalCount = 0;
  let hasFailed = false;
  isInstalled = true;

  function onSignal(signal: NodeJS.Signals): void {
    urged.next();
    if (++signalCount === 1) shutdown.request(signal);
    else if (shutdown.state === 'stopped') process.exit(1);
    else shutdown.force(signal);
  }

  function onCrash(name: string, error: unknown): void {
    hasFailed = true;
    urged.next();
    console.error(error);
    if (shutdown.state === 'stopped') return;
    scope.addProblem({ kind: 'task', name, state: 'failed', error });
    shutdown.request(error);
  }

  function onStdoutError(error: NodeJS.ErrnoException): void {
    // The reader has left, as `head` does, or the terminal has.
    if (error.code === 'EPIPE' || error.code === 'EIO') shutdown.request('stdout was closed');
    else if (!hasFailed) onCrash('stdout', error);
  }

  function limited(
    work: Observable<unknown>,
    what: string,
    start: Observable<unknown>,
  ): Observable<unknown> {
    const overdue$ = start.pipe(
      concatMap(() => timer(flushMs)),
      tap(() => onCrash(what, `rx-drain: ${what} took over ${flushMs} ms. Raise flushMs.`)),
    );
    return work.pipe(takeUntil(overdue$));
  }

  function finish(report: ShutdownReport): Observable<unknown> {
    hasFailed ||= !report.ok;
    const reported$ = defer(() => awaitable(onReport?.(report)) ?? EMPTY).pipe(
      catchError((error: unknown) => of(onCrash('onReport', error))),
    );
    // A resource that registers now is closed at once, and an error may still be on its way.
    const settled$ = interval(1).pipe(first(() => scope.members.length === 0));
    return concat(
      limited(reported$, 'onReport', shutdown.report$),
      limited(concat(settled$, timer(1)), 'a late resource', shutdown.report$),
      limited(merge(flushed(process.stdout), flushed(process.stderr)), 'the output', urged),
    );
  }

  function listen<T>(
    emitter: NodeJS.EventEmitter,
    event: string,
    listener: (value: T) => void,
  ): void {
    emitter.on(event, listener);
    installed.add(() => emitter.off(event, listener));
  }

  installed.add(deliberateSignals(signals).subscribe(onSignal));
  listen(process, 'uncaughtException', (error) => onCrash('uncaughtException', error));
  listen(process, 'unhandledRejection', (error) => onCrash('unhandledRejection', error));
  listen(process, 'beforeExit', () => shutdown.request('the event loop ran empty'));
  listen(process.stdout, 'error', onStdoutError);
  listen(process.stderr, 'error', () => {});
  if (watches) {
    const error = (fault: unknown): void => console.error('rx-drain: no watchdog:', fault);
    installed.add(watchdog(timeLeft(scope)).subscribe({ error }));
  }
  installed.add(
    from(shutdown.done)
      .pipe(concatMap(finish))
      .subscribe({
        complete: () => process.exit(Number(process.exitCode ?? 0) || Number(hasFailed)),
      }),
  );
  return () => installed.unsubscribe();
}

/** The time that the shutdown has left, whenever that changes and before user code hears of it. */
function timeLeft(scope: Scope): Observable<number> {
  const { sequence, limits } = scope;
  return new Observable((subscriber) => {
    const tell = (): void => {
      const cleanupMs = sequence.state === 'draining' ? limits.cleanupMs : 0;
      subscriber.next(sequence.endsAt - now() + cleanupMs + scope.size * OWN_WORK_MS);
    };
    if (sequence.state === 'draining' || sequence.state === 'aborting') tell();
    return scope.watch({ requested: tell, aborted: tell, stopped: () => subscriber.complete() });
  });
}

/** Completes once what was written so far has left the process, or cannot. */
function flushed(stream: NodeJS.WriteStream): Observable<never> {
  return new Observable((subscriber) => {
    if (stream.writableLength === 0) subscriber.complete();
    else stream.write('', () => subscriber.complete());
  });
}
