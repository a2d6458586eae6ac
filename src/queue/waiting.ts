import type { Unsubscribable } from 'rxjs';
import { check, checkDuration } from '../support/checks.js';

/** Ways to stop waiting. A wait that is given up leaves nothing behind. */
export interface WaitOptions {
  /** Rejects the wait with the signal's reason. */
  signal?: AbortSignal;
  /** Rejects the wait with `QueueFullError` if there is still no room by then. */
  timeoutMs?: number;
}

export function checkWaitOptions({ signal, timeoutMs }: WaitOptions): void {
  const isSignal = signal === undefined || typeof signal?.addEventListener === 'function';
  check(isSignal, 'signal', 'an AbortSignal', signal);
  if (timeoutMs !== undefined) checkDuration('timeoutMs', timeoutMs);
}

/** One listener per signal: each `addEventListener` scans the others, and Node warns past ten. */
const waitsBySignal = new WeakMap<AbortSignal, { waits: Set<() => void>; listener: () => void }>();

export function onAbort(signal: AbortSignal, cancel: () => void): Unsubscribable {
  let shared = waitsBySignal.get(signal);
  if (!shared) {
    const waits = new Set<() => void>();
    shared = { waits, listener: () => waits.forEach((wait) => wait()) };
    waitsBySignal.set(signal, shared);
    signal.addEventListener('abort', shared.listener);
  }
  const { waits, listener } = shared;
  waits.add(cancel);
  return {
    unsubscribe() {
      if (!waits.delete(cancel) || waits.size > 0) return;
      waitsBySignal.delete(signal);
      signal.removeEventListener('abort', listener);
    },
  };
}
