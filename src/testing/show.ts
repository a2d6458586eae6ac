import { inspect, types } from 'node:util';
import { printable, summarize } from '../support/printable.js';

/** A value on one line. */
export function show(value: unknown): string {
  if (types.isNativeError(value)) return summarize(value);
  return printable(inspect(value, { breakLength: Infinity, compact: true, maxStringLength: 80 }));
}

/** The first few of a list. */
export function showSome(values: unknown[]): string {
  const shown = values.slice(0, 10).map(show).join(', ');
  return values.length > 10 ? `${shown} and ${values.length - 10} more` : shown;
}
