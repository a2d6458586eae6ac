import { summarize } from '../support/printable.js';
import type { DeadLetter } from './port.js';

export function letterOf(
  id: string,
  body: string,
  reason: DeadLetter['reason'],
  error: unknown,
): DeadLetter {
  return withError({ id, body, reason }, summarize(error, { stack: true }));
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
  return withStack({ ...letter, error }, error === text ? undefined : text);
}

/** Like an error's own `stack`, it is not enumerable. */
export function withStack<L extends DeadLetter>(letter: L, stack: string | undefined): L {
  return Object.defineProperty(letter, 'stack', { value: stack });
}
