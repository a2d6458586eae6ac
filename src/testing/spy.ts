/* The kit looks into the engine from outside, so that programs carry no code for its sake. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { HandlerCall } from '../engine/call.js';
import type { Entry } from '../engine/entry.js';
import { Outlet } from '../engine/outlet.js';
import { Stage } from '../engine/stage.js';
import { Task } from '../shutdown/task.js';

/** Who has started the code which is running. An emission is that of a stage's result or end. */
export interface Caller {
  kind: 'handler' | 'emission' | 'onAbandon' | Task['kind'];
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

/** Has a method run on behalf of a caller, or of none. */
function attribute<K extends string, O extends Record<K, (...args: never[]) => unknown>>(
  prototype: O,
  key: K,
  callerOf: (self: O) => Caller | undefined,
): () => void {
  return spy(prototype, key, (own) => {
    return function (this: O, ...args: never[]) {
      return callers.run(callerOf(this), () => own.apply(this, args));
    } as O[K];
  });
}

const emission = (outlet: Outlet): Caller => ({ kind: 'emission', name: outlet['host'].name });

/** While `work` runs, keeps `callers` and tells of every new stage, also one with no shutdown. */
export async function spyingOnEngine(
  onStage: (stage: Stage<unknown>) => void,
  work: () => Promise<void>,
): Promise<void> {
  const restorers = [
    // What a stage goes on to do, such as reading its source, is not the work of whoever woke it.
    attribute(Stage.prototype, 'run', () => undefined),
    attribute(Outlet.prototype, 'emit', emission),
    attribute(Outlet.prototype, 'end', emission),
    spy(Stage.prototype, 'fillFrom', (fillFrom) => {
      return function (this: Stage<unknown>, intake) {
        fillFrom.call(this, intake);
        const { plan, name } = this;
        if (plan.onAbandon)
          attribute(plan as { onAbandon: (items: never) => unknown }, 'onAbandon', () => ({
            kind: 'onAbandon',
            name,
          }));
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
        const traced: typeof handler = (...args) => callers.run(caller, handler, ...args);
        callers.run(undefined, () => invoke.call(this, traced, input));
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
