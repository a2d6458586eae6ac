import type { Unsubscribable } from 'rxjs';
import { DrainAbortedError, isDrainError } from '../support/errors.js';

/** Unsubscription carries no argument, so a deadline leaves its error here while it unsubscribes. */
let pendingReason: Error | undefined;

export function unsubscribeWith(reason: unknown, subscription: Unsubscribable): void {
  const outer = pendingReason;
  pendingReason = isDrainError(reason) ? reason : undefined;
  try {
    subscription.unsubscribe();
  } finally {
    pendingReason = outer;
  }
}

export function unsubscriptionReason(): Error {
  return pendingReason ?? new DrainAbortedError('its subscriber left');
}
