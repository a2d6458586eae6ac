import { isDeepStrictEqual } from 'node:util';
import { isMatcher, show } from './show.js';

/** Deep equality, in which the runner's matchers may stand for any part. */
export function matches(actual: unknown, expected: unknown): boolean {
  return differences('', actual, expected, false).length === 0;
}

/** @param isPartial - A plain object need only have the expected properties. */
export function differences(
  path: string,
  actual: unknown,
  expected: unknown,
  isPartial: boolean,
): string[] {
  const keys = Object.keys(Object(expected) as object);
  const hasKeys = (): boolean =>
    isDeepStrictEqual(Object.keys(actual as object).sort(), keys.toSorted());
  const goesByParts = Array.isArray(expected)
    ? Array.isArray(actual) && actual.length === expected.length
    : isPlain(expected) &&
      Object(actual) === actual &&
      (isPartial || (isPlain(actual) && hasKeys()));
  if (isMatcher(expected) ? expected.asymmetricMatch(actual) : isDeepStrictEqual(actual, expected))
    return [];
  if (!goesByParts || isMatcher(expected))
    return [`${path} is ${show(actual)}; expected ${show(expected)}.`];
  const part = (value: unknown, key: string): unknown => (value as Record<string, unknown>)[key];
  return keys.flatMap((key) =>
    differences(`${path}.${key}`, part(actual, key), part(expected, key), isPartial),
  );
}

function isPlain(value: unknown): boolean {
  return (value as object | undefined)?.constructor === Object;
}
