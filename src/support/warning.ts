import { printable } from './printable.js';

/** Something that fails nothing, but cannot be paced or is plainly a mistake. */
export interface Warning {
  code:
    | 'UNPACED_SOURCE'
    | 'UNGATED_SOURCE'
    | 'SOURCE_REUSED'
    | 'UNSTABLE_KEY'
    | 'NO_DEMAND'
    | 'UNSETTLED_JOB'
    | 'QUEUE_CLOSED'
    | 'HANDLER_FAILED'
    | 'UNANSWERED_REQUEST'
    | 'DEAD_LETTER'
    | 'STORE_UNAVAILABLE'
    | 'STORE_NOTICE'
    | 'LEASE_EXPIRED';
  /** Names the source and the stage, and says the fix. */
  message: string;
}

/** Where a warning goes that no `Shutdown` has a logger for. */
export function printWarning({ code, message }: Warning): void {
  console.warn(`rx-drain ${code}: ${printable(message)}`);
}

/** Where a failure goes that nothing else hears of. The text must be printable. */
export function printError(text: string): void {
  console.error(`rx-drain: ${text}`);
}

export function ungated(source: string, stage: string): Warning {
  return {
    code: 'UNGATED_SOURCE',
    message: `${source} of "${stage}" was still open at the deadline. Put takeUntil(shutdown.requested$) directly after it.`,
  };
}

/** Gives a warning to whoever keeps them, such as a shutdown, or prints it if nobody does. */
export function adviseTo(
  keeper: { advise(warning: Warning): void } | undefined,
  warning: Warning,
): void {
  if (keeper) keeper.advise(warning);
  else printWarning(warning);
}
