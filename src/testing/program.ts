/* The function under test is one that `runJob` takes. */
import { Subscription } from 'rxjs';
import type { Shutdown } from '../shutdown/shutdown.js';

/** Its argument is the `Shutdown`, with a test's helpers on it to destructure. */
export type Program<Helpers> = (shutdown: Shutdown & Helpers) => unknown;

export function callProgram<Helpers extends object>(
  program: Program<Helpers & { shutdown: Shutdown }>,
  shutdown: Shutdown,
  helpers: Helpers,
): unknown {
  const result = program(Object.assign(shutdown, { shutdown }, helpers));
  if (!(result instanceof Subscription)) return result;
  throw new TypeError('main returned a Subscription. Return the pipeline without subscribing.');
}

/** Calls `listener` whenever the program reads one of these members. */
export function onRead(shutdown: Shutdown, keys: (keyof Shutdown)[], listener: () => void): void {
  for (const key of keys) {
    const own: unknown = Object.getOwnPropertyDescriptor(shutdown, key)?.value;
    const get = (): unknown => {
      listener();
      return own ?? Reflect.get(Object.getPrototypeOf(shutdown), key, shutdown);
    };
    Object.defineProperty(shutdown, key, { get, enumerable: false });
  }
}
