import { isObservable } from 'rxjs';

/** Timers overflow past this, and then fire at once. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  return Object(value) === value ? `a value of type ${typeof value}` : String(value);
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
  throw new Fault(`${option} must be ${takes}; got ${describe(value)}.`);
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

export function checkObservables(options: Record<string, unknown>): void {
  for (const option in options) {
    const value = options[option];
    check(value === undefined || isObservable(value), option, 'an Observable', value);
  }
}

/** Refuses a combination of options that makes no sense. */
export function refuse(conflict: unknown, message: string): void {
  if (conflict) throw new TypeError(message);
}
