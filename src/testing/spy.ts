/* The kit looks into the engine from outside, so that programs carry no code for its sake. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { HandlerCall } from '../engine/call.js';
import type { Entry } from '../engine/entry.js';
import { Stage } from '../engine/stage.js';
import { Task } from '../shutdown/task.js';

/** The handler, task, hook or resource that has started the code which is running. */
export interface Caller {
  kind: 'handler' | Task['kind'];
  name: string;
  /** For a handler: its item, or the first of its batch. */
  entry?: Entry<unknown> | undefined;
  isRetry?: boolean;
}

export const callers = new AsyncLocalStorage<Caller | undefined>();

/** Replaces a method. @returns A function that puts it back. */
export function spy<O, K extends keyof O>(
  object: O,
  key: K,
  wrap: (own: O[K]) => O[K],
): () => void {
  const own = object[key];
  // Fake timers keep notes on their functions.
  object[key] = Object.assign(wrap(own) as object, own);
  return () => void (object[key] = own);
}

/** While `work` runs, keeps `callers` and tells of every new stage, also one with no shutdown. */
export async function spyingOnEngine(
  onStage: (stage: Stage<unknown>) => void,
  work: () => Promise<void>,
): Promise<void> {
  const restorers = [
    spy(Stage.prototype, 'fillFrom', (fillFrom) => {
      return function (this: Stage<unknown>, intake) {
        fillFrom.call(this, intake);
        onStage(this);
      };
    }),
    spy(HandlerCall.prototype, 'invoke', (invoke) => {
      return function (this: HandlerCall<unknown>, handler, input) {
        const { host, entries: entry, attempt } = this['slot'];
        const caller: Caller = {
          kind: 'handler',
          name: host.name,
          entry,
          isRetry: attempt.number > 1,
        };
        invoke.call(this, (...args) => callers.run(caller, handler, ...args), input);
      };
    }),
    spy(Task.prototype, 'start', (start) => {
      return function (this: Task, task, abortedWith) {
        const traced: typeof task = (signal) => callers.run(this, task, signal);
        callers.run(undefined, () => start.call(this, traced, abortedWith));
      };
    }),
  ];
  try {
    await work();
  } finally {
    for (const restore of restorers) restore();
    callers.disable();
  }
}
