import { inspect, types } from 'node:util';
import { printable, summarize } from '../support/printable.js';

/** What `expect.any` and its like give, in Jest and in Vitest. */
interface Matcher {
  asymmetricMatch(actual: unknown): boolean;
  toString(): string;
  sample?: unknown;
}

export function isMatcher(value: unknown): value is Matcher {
  return typeof (value as Partial<Matcher> | undefined)?.asymmetricMatch === 'function';
}

/** A value on one line. */
export function show(value: unknown): string {
  if (types.isNativeError(value)) return summarize(value);
  if (isMatcher(value)) return `${printable(String(value))}(${show(value.sample)})`;
  return printable(inspect(value, { breakLength: Infinity, compact: true, maxStringLength: 80 }));
}

/** The first few of a list. */
export function showSome(values: unknown[]): string {
  const shown = values.slice(0, 10).map(show).join(', ');
  return values.length > 10 ? `${shown} and ${values.length - 10} more` : shown;
}

/** With the noun, or an id that is a number would read as a count. */
export function showItems(ids: unknown[]): string {
  return `${ids.length === 1 ? 'item' : 'items'} ${showSome(ids)}`;
}
