import { isObservable } from 'rxjs';
import { cut } from './printable.js';

/** Timers overflow past this, and then fire at once. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

/** Text is shown only where text is expected, and never as a URL: either may be a secret. */
function describe(value: unknown, expectsText: boolean): string {
  if (typeof value !== 'string') {
    return Object(value) === value ? `a value of type ${typeof value}` : String(value);
  }
  const isHarmless = expectsText ? !/[/@=]/.test(value) : /^[\d.]{0,12}$/.test(value);
  return isHarmless ? JSON.stringify(cut(value, 80)) : 'a string';
}

/** Throws unless `valid`: a RangeError if the value has the given type, else a TypeError. */
export function check(
  valid: boolean,
  option: string,
  takes: string,
  value: unknown,
  type?: 'number' | 'string',
): asserts valid {
  if (valid) return;
  const Fault = typeof value === type ? RangeError : TypeError;
  throw new Fault(`${option} must be ${takes}; got ${describe(value, type === 'string')}.`);
}

export function checkCount(option: string, value: number, least = 1): number {
  const valid = Number.isSafeInteger(value) && value >= least;
  if (!valid) check(valid, option, `a whole number of at least ${least}`, value, 'number');
  return value;
}

export function checkDuration(option: string, value: number, least = 0): number {
  const valid = Number.isInteger(value) && value >= least && value <= MAX_DELAY_MS;
  check(valid, option, `whole milliseconds from ${least} to ${MAX_DELAY_MS}`, value, 'number');
  return value;
}

export function checkChoice(option: string, value: string, choices: readonly string[]): void {
  if (choices.includes(value)) return;
  check(false, option, `one of ${choices.join(', ')}`, value, 'string');
}

export function checkType(
  option: string,
  value: unknown,
  type: 'function' | 'string' | 'boolean' | 'object',
): void {
  if (typeof value === type && value !== null) return;
  check(false, option, type === 'object' ? 'an object' : `a ${type}`, value);
}

/** Checks the type of each of the options that is set. */
export function checkOptional(
  type: Parameters<typeof checkType>[2],
  options: Record<string, unknown>,
): void {
  for (const option in options) {
    if (options[option] !== undefined) checkType(option, options[option], type);
  }
}

export function checkObservable(name: string, value: unknown): void {
  if (isObservable(value)) return;
  const takes = "an RxJS Observable (wrap the platform's own in new Observable, or use fromEvent)";
  check(false, name, takes, value);
}

export function checkObservables(options: Record<string, unknown>): void {
  for (const option in options) {
    const value = options[option];
    check(value === undefined || isObservable(value), option, 'an Observable', value);
  }
}

/**
 * Checks that `options` is an object with no other keys than `known`. An unknown one is refused
 * with the nearest name, since a misspelt option would otherwise be ignored.
 *
 * @param owner - What takes the options, such as `'pull'` or `'retry'`.
 */
export function checkKeys(owner: string, options: object, known: readonly string[]): void {
  checkType(`The options of ${owner}`, options, 'object');
  for (const key of Object.keys(options)) {
    if (known.includes(key)) continue;
    const nearest = known.reduce((a, b) => (likeness(key, b) > likeness(key, a) ? b : a));
    const advice =
      likeness(key, nearest) >= 0.5 ? `Did you mean ${nearest}?` : `It takes ${known.join(', ')}.`;
    throw new TypeError(`${owner} has no option ${describe(key, true)}. ${advice}`);
  }
}

/** The share of letter pairs that two names have in common, from 0 to 1. */
function likeness(a: string, b: string): number {
  const pairsOf = (name: string): string[] =>
    [...name.toLowerCase()].map((letter, at, all) => (all[at - 1] ?? '') + letter);
  const [ours, theirs] = [pairsOf(a), pairsOf(b)];
  return (2 * ours.filter((pair) => theirs.includes(pair)).length) / (a.length + b.length);
}

/** Refuses a combination of options that makes no sense. */
export function refuse(conflict: unknown, message: string): void {
  if (conflict) throw new TypeError(message);
}
