import { Worker } from 'node:worker_threads';
import { Observable } from 'rxjs';
import { MAX_DELAY_MS } from '../support/checks.js';

/**
 * How late the main thread may be, on a busy machine, before it counts as blocked. It is counted from
 * when the watchdog finds the limit passed, since the whole process may have been suspended.
 */
const MARGIN_MS = 250;

/*
 * The thread's program is a string, so that it survives any bundler and needs no loader.
 *
 * The inspector can interrupt running JavaScript, which gives the culprit's stack and an ordinary
 * exit. That matters as PID 1 of a container, where a process cannot SIGKILL itself. Only a call
 * that is stuck in native code needs the signal, or a process whose permissions deny the inspector:
 * there, connecting to it would abort Node.
 */
const PROGRAM = String.raw`
const { write } = require('node:fs');
const { parentPort, workerData } = require('node:worker_threads');
let timer;

parentPort.on('message', (dueAt) => {
  clearTimeout(timer);
  const leftMs = Number((dueAt - process.hrtime.bigint()) / 1000000n);
  timer = setTimeout(allowMargin, Math.min(Math.max(leftMs, 0), ${MAX_DELAY_MS}));
});

function allowMargin() {
  timer = setTimeout(bark, ${MARGIN_MS});
}

function bark() {
  setTimeout(() => process.kill(process.pid, 'SIGKILL'), ${MARGIN_MS});
  const news = 'rx-drain: the event loop is blocked past the shutdown deadline. Ending the process.\n';
  if (workerData.mayInspect) write(2, news, interrupt);
  else write(2, news + 'For the stack and exit code 1, run Node with --allow-inspector.\n', () => {});
}

function interrupt() {
  try {
    const session = new (require('node:inspector').Session)();
    session.connectToMainThread();
    const evaluate = (expression, then) => session.post('Runtime.evaluate', { expression }, then);
    evaluate('new Error().stack', (_, reply) => {
      const frames = String(reply?.result.value).split('\n').slice(2);
      write(2, frames.map((frame) => frame + '\n').join(''), () => {
        evaluate('process.exit(1)');
        session.disconnect();
      });
    });
  } catch {
    // Without an inspector, the signal does it.
  }
}
`;

/**
 * While subscribed, ends the process once the latest of `limitsMs` has run out, even if the event
 * loop is blocked. Its thread starts with the first limit, and stops when they complete.
 */
export function watchdog(limitsMs: Observable<number>): Observable<never> {
  return new Observable((subscriber) => {
    let thread: Worker | undefined;
    const fail = (error: unknown): void => subscriber.error(error);
    subscriber.add(() => void thread?.terminate());
    return limitsMs.subscribe({
      next(limitMs) {
        const dueAt = process.hrtime.bigint() + BigInt(Math.ceil(limitMs)) * 1_000_000n;
        try {
          thread ??= startThread().on('error', fail);
          thread.postMessage(dueAt);
        } catch (error) {
          fail(error);
        }
      },
      complete: () => subscriber.complete(),
    });
  });
}

function startThread(): Worker {
  // With no flags and no environment, it loads none of the application's preloads.
  const bare = { execArgv: [], env: {}, stdout: true, stderr: true };
  const mayInspect = process.permission?.has('inspector') ?? true;
  const thread = new Worker(PROGRAM, { eval: true, workerData: { mayInspect }, ...bare });
  thread.unref();
  return thread;
}
