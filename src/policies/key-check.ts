import type { CallHost } from '../engine/call-interfaces.js';

/** Wraps a key function, and warns if its first object key differs when it is asked for again. */
export function keyChecker<T>(
  option: string,
  keyOf: (item: T) => unknown,
  stageOf: () => Pick<CallHost, 'name' | 'advise'>,
): (item: T) => unknown {
  let isChecked = false;
  return (item) => {
    const key = keyOf(item);
    if (isChecked || typeof key !== 'object' || key === null) return key;
    isChecked = true;
    if (keyOf(item) !== key) {
      const stage = stageOf();
      stage.advise({
        code: 'UNSTABLE_KEY',
        message: `${option} of "${stage.name}" gives a new object each time, so no two items share a key. Return a string or a number.`,
      });
    }
    return key;
  };
}
