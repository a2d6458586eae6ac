import { constants } from 'node:os';
import { fromEvent, merge, throttle, type Observable } from 'rxjs';
import { check } from '../support/checks.js';
import { afterPoll } from './after-poll.js';

/** npm and tsx pass on a Ctrl+C that the terminal has already sent to the whole process group. */
const ECHO_MS = 500;

export const DEFAULT_SIGNALS: readonly NodeJS.Signals[] = [
  'SIGINT',
  'SIGTERM',
  'SIGHUP',
  'SIGBREAK',
];

export function checkSignals(signals: readonly NodeJS.Signals[]): void {
  check(Array.isArray(signals), 'signals', 'an array of signal names', signals);
  for (const signal of signals) {
    const isKnown = Object.hasOwn(constants.signals, signal) || signal === 'SIGBREAK';
    const valid = isKnown && signal !== 'SIGKILL' && signal !== 'SIGSTOP';
    check(valid, 'Each of signals', 'a signal that can be caught', signal, 'string');
  }
}

/** The exit code by which a shell reports that a signal ended a program. */
export function exitCodeOf(signal: NodeJS.Signals): number {
  // Windows has no SIGPIPE, which is 13 everywhere else.
  return 128 + (constants.signals[signal] ?? 13);
}

/** The signals that the process gets, without their echoes. */
export function deliberateSignals(signals: readonly NodeJS.Signals[]): Observable<NodeJS.Signals> {
  const each = signals.map((signal) => fromEvent(process, signal, () => signal));
  return merge(...each).pipe(throttle(() => afterPoll(ECHO_MS)));
}
