import { MAX_DELAY_MS, check } from '../support/checks.js';
import { msUntilDate } from '../support/clock.js';

/**
 * How long to wait: milliseconds, or the text of a `Retry-After` header, which holds seconds or a
 * date. A time in the past is no wait, and the longest is that of a timer, 24 days. A header that
 * is missing or unreadable names no time.
 */
export type Wait = number | string | null | undefined;

export function msOf(name: string, wait: Wait): number | undefined {
  if (wait == null || wait === '') return undefined;
  const isHeader = typeof wait === 'string';
  check(
    isHeader || Number.isFinite(wait),
    name,
    'milliseconds or a Retry-After header',
    wait,
    'number',
  );
  const ms = !isHeader
    ? wait
    : Number.isNaN(Number(wait))
      ? msUntilDate(wait)
      : Number(wait) * 1_000;
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(Math.ceil(ms), 0), MAX_DELAY_MS);
}
