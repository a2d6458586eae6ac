import { summarize } from '../support/printable.js';
import type { DeadLetter } from './interfaces.js';

export function letterOf(letter: Omit<DeadLetter, 'error'>, error: unknown): DeadLetter {
  return withError(letter, summarize(error, { stack: true }));
}

/** A letter's `error` and `stack` as one text, for a store that has one place for them. */
export function errorTextOf({ error, stack }: DeadLetter): string {
  return stack ?? error;
}

/** Adds both from that text, whose first line is the `error`. */
export function withError<L extends Omit<DeadLetter, 'error'>>(
  letter: L,
  text: string,
): L & DeadLetter {
  const [error = ''] = text.split('\n', 1);
  const whole = { ...letter, error };
  if (whole.key === undefined) delete whole.key;
  return withStack(whole, error === text ? undefined : text);
}

/** Like an error's own `stack`, it is not enumerable. */
export function withStack<L extends DeadLetter>(letter: L, stack: string | undefined): L {
  return Object.defineProperty(letter, 'stack', { value: stack });
}
