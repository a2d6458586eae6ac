import type { Unsubscribable } from 'rxjs';
import type { Fillable } from '../engine/interfaces.js';
import { check, checkDuration, checkKeys } from '../support/checks.js';

/** Ways to stop waiting. A wait that is given up leaves nothing behind. */
export interface WaitOptions {
  /** Rejects the wait with the signal's reason. A handler's own lets its item in during a drain. */
  signal?: AbortSignal;
  /** Rejects the wait with `QueueFullError` if there is still no room by then. */
  timeoutMs?: number;
}

const OPTIONS = ['signal', 'timeoutMs'];

export function checkWaitOptions(options: WaitOptions): void {
  checkKeys('A wait', options, OPTIONS);
  const { signal, timeoutMs } = options;
  const isSignal = signal === undefined || typeof signal?.addEventListener === 'function';
  check(isSignal, 'signal', 'an AbortSignal', signal);
  if (timeoutMs !== undefined) checkDuration('timeoutMs', timeoutMs);
}

type Enterable = Pick<Fillable<unknown>, 'enter' | 'leave'>;
type Waits = Map<() => void, Enterable | undefined>;

/** One listener per signal: each `addEventListener` scans the others, and Node warns past ten. */
const waitsBySignal = new WeakMap<AbortSignal, { waits: Waits; listener: () => void }>();

/** @param stage - It starts nothing until all that the signal cancels has been cancelled. */
export function onAbort(
  signal: AbortSignal,
  cancel: () => void,
  stage?: Enterable,
): Unsubscribable {
  let shared = waitsBySignal.get(signal);
  if (!shared) {
    const waits: Waits = new Map();
    shared = { waits, listener: () => cancelAll(waits) };
    waitsBySignal.set(signal, shared);
    signal.addEventListener('abort', shared.listener);
  }
  const { waits, listener } = shared;
  waits.set(cancel, stage);
  return {
    unsubscribe() {
      if (!waits.delete(cancel) || waits.size > 0) return;
      waitsBySignal.delete(signal);
      signal.removeEventListener('abort', listener);
    },
  };
}

function cancelAll(waits: Waits): void {
  const held = [...new Set(waits.values())].map((stage) => ({ stage, outer: stage?.enter() }));
  for (const cancel of waits.keys()) cancel();
  for (const { stage, outer } of held.reverse()) stage?.leave(outer);
}
