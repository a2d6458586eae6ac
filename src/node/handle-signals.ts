/*
 * Ties a `Shutdown` to the process: what starts the drain, and how the process ends after it.
 *
 * Invariants:
 * - Every listener, timer and thread belongs to one subscription, so uninstalling leaves nothing.
 * - Only a second deliberate signal cuts a drain short. No error does.
 */
import { isMainThread } from 'node:worker_threads';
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
import { checkChoice, checkDuration, checkKeys, checkOptional, refuse } from '../support/checks.js';
import { now } from '../support/clock.js';
import { awaitable } from '../support/user-code.js';
import { printable, summarize } from '../support/printable.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Scope } from '../shutdown/scope.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { primaryEnded } from './cluster-worker.js';
import { ExitCode, KINDS, isFailure } from './exit-code.js';
import { DEFAULT_SIGNALS, checkSignals, deliberateSignals, exitCodeOf } from './signals.js';
import { mainsAtWork, stuckWork } from './stuck-work.js';
import { watchdog } from './watchdog.js';

export interface HandleSignalsOptions {
  /**
   * What exit code 0 means. A `'service'` runs until it is stopped, and exits with 0 if that stop was
   * clean (`drainOk`). A `'job'` exits with 0 only if the report is `ok` and its work ran to its own
   * end; cut short by a signal, it exits with 128 plus the signal's number.
   */
  kind: 'service' | 'job';
  /**
   * Gets the report before the process ends. A returned promise or Observable is waited for. Without
   * it or a `logger`, failed tasks and a report that is not `ok` are printed on stderr.
   */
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
   * starts only with the shutdown. The default is `true`, except on Bun, which may crash when a
   * thread ends.
   *
   * It prints the stack that blocks, and exits with 1, or by SIGKILL from native code, which PID 1
   * cannot do. It saves no work, and cannot help a loop that was blocked before the signal. Turn it
   * off to debug a drain. Node's permission model must have `--allow-worker` for it, and
   * `--allow-inspector` for the stack.
   */
  watchdog?: boolean;
}

/** The options other than `kind`. */
export const PROCESS_OPTIONS = ['onReport', 'signals', 'flushMs', 'watchdog'];

/** How long a process whose event loop ran empty gets to end by itself, after its shutdown. */
const OWN_EXIT_MS = 1_000;

/** Stopping a stage, a task or a child takes time too, and thousands of them are no blocked loop. */
const OWN_WORK_MS = 0.5;

let isInstalled = false;

/**
 * Drains on a signal, a crash or an empty event loop, and then ends the process, with the exit code
 * that suits its `kind`. A second signal forces, unless it is an echo of the first.
 * `runJob` and `runService` call this for you.
 *
 * Call it once, in the main thread. An echo is a signal within 500 ms of the last, as npm and tsx
 * send. It also drains when the reader of stdout leaves, and a job then exits with 141. A
 * `process.exitCode` other than 0 is kept. A job's end is that of its one task with `main: true`; a
 * signal after that changes nothing. A file call that never returns holds up Node's exit.
 *
 * @returns A function that removes every listener, and calls off the exit.
 *
 * @example
 * ```ts
 * handleSignals(shutdown, {
 *   kind: 'service',
 *   onReport: (report) => console.log(formatReport(report)),
 * });
 * ```
 */
export function handleSignals(shutdown: Shutdown, options: HandleSignalsOptions): () => void {
  const scope = scopeOf(shutdown);
  checkChoice('kind', options?.kind, KINDS);
  checkKeys('handleSignals', options, ['kind', ...PROCESS_OPTIONS]);
  const {
    kind,
    onReport,
    signals = DEFAULT_SIGNALS,
    flushMs = 10_000,
    watchdog: watches = !process.versions.bun,
  } = options;
  checkOptional('function', { onReport });
  checkOptional('boolean', { watchdog: watches });
  checkDuration('flushMs', flushMs, 1);
  checkSignals(signals);
  refuse(
    !isMainThread,
    'A worker thread gets no signals. Handle them in the main thread, and send the worker a ' +
      'message on which it calls shutdown.request().',
  );
  refuse(
    isInstalled,
    'handleSignals is already installed, and one shutdown would end the process under the other. ' +
      'Make the second a child() of the first, or uninstall the first.',
  );

  const installed = new Subscription(() => (isInstalled = false));
  /** Emits once somebody waits for the process to end. */
  const urged = new ReplaySubject<void>(1);
  const exitCode = new ExitCode(kind);
  let signalCount = 0;
  let hasRunEmpty = false;
  isInstalled = true;

  function onSignal(signal: NodeJS.Signals): void {
    urged.next();
    const isFirst = ++signalCount === 1;
    if (!isFirst || shutdown.state === 'running') exitCode.cutShort(signal, exitCodeOf(signal));
    if (isFirst) shutdown.request(signal);
    else if (shutdown.state === 'stopped') process.exit(kind === 'job' ? exitCodeOf(signal) : 1);
    else shutdown.force(signal);
  }

  function onPrimaryEnded(): void {
    const why = 'the cluster primary ended';
    urged.next();
    if (shutdown.state === 'running') exitCode.cutShort(why);
    shutdown.request(why);
  }

  function onEmptyLoop(): void {
    hasRunEmpty = true;
    const stuck = stuckWork(shutdown);
    if (stuck.length === 0) return shutdown.request('the event loop ran empty');
    // The request may well end such work, through a `takeUntil` or a signal, with the rest undone.
    const error = new Error('The event loop ran empty, so what this work waits for cannot come.');
    for (const work of stuck) scope.addProblem({ ...work, state: 'failed', error });
    shutdown.request(error);
  }

  function onRequest(): void {
    const [main] = mainsAtWork(shutdown);
    if (main) exitCode.cutShort(`the main task "${printable(main.name)}" was still at work`);
  }

  function onCrash(name: string, error: unknown): void {
    exitCode.crash();
    urged.next();
    console.error(error);
    if (shutdown.state === 'stopped') return;
    // It was printed as Node would print it, whoever else hears, so the scope must not do so again.
    const unwatch = scope.watch({ hears: 'failures' });
    scope.addProblem({ kind: 'task', name, state: 'failed', error });
    unwatch();
    shutdown.request(error);
  }

  function onStdoutError(error: NodeJS.ErrnoException): void {
    // The reader has left, as `head` does, or the terminal has.
    if (error.code === 'EPIPE' || error.code === 'EIO') {
      const why = 'stdout was closed';
      exitCode.cutShort(why, exitCodeOf('SIGPIPE'));
      shutdown.request(why);
    } else if (!exitCode.hasCrashed) onCrash('stdout', error);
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
    const why = exitCode.whyUnfinished(report);
    if (why) console.error(`rx-drain: the job did not run to its end: ${why}.`);
    else if (report.drainOk && isFailure(report.reason)) {
      console.error(`rx-drain: stopped because of ${summarize(report.reason)}`);
    }
    const reported$ = defer(() => awaitable(onReport?.(report)) ?? EMPTY).pipe(
      catchError((error: unknown) => of(onCrash('onReport', error))),
    );
    // A resource that registers now is closed at once, and an error may still be on its way.
    const settled$ = interval(1).pipe(first(() => scope.members.length === 0));
    return concat(
      limited(reported$, 'onReport', shutdown.report$),
      limited(concat(settled$, timer(1)), 'a late resource', shutdown.report$),
      limited(merge(flushed(process.stdout), flushed(process.stderr)), 'the output', urged),
    ).pipe(tap({ complete: () => exit(Number(process.exitCode ?? 0) || exitCode.for(report)) }));
  }

  function exit(code: number): void {
    if (code !== 0 || !hasRunEmpty) return process.exit(code);
    // Only Node knows of a top-level await that is stuck: left to end by itself, it then gives 13.
    // The timer is for a handle that the shutdown itself has leaked.
    const leakTimer = setTimeout(() => process.exit(), OWN_EXIT_MS).unref();
    installed.add(() => clearTimeout(leakTimer));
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
  installed.add(primaryEnded().subscribe(onPrimaryEnded));
  installed.add(scope.watch({ requested: onRequest, hears: onReport && 'everything' }));
  listen(process, 'uncaughtException', (error) => onCrash('uncaughtException', error));
  listen(process, 'unhandledRejection', (error) => onCrash('unhandledRejection', error));
  listen(process, 'beforeExit', onEmptyLoop);
  listen(process.stdout, 'error', onStdoutError);
  listen(process.stderr, 'error', () => {});
  if (watches) {
    const error = (fault: unknown): void => console.error('rx-drain: no watchdog:', fault);
    installed.add(watchdog(timeLeft(scope)).subscribe({ error }));
  }
  installed.add(from(shutdown.done).pipe(concatMap(finish)).subscribe());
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
