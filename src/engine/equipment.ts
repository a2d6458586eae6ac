/* The places at which policies attach to a consumer, beside the layers around its calls. */
import type { Entry } from './entry.js';
import type { ConsumerStatus } from './faces.js';
import type { CallMaker, Task, Work } from './task.js';

/** Chooses what a consumer works on next, where that is not simply the next item. */
export interface Picker<T> {
  /** Takes entries out of the buffer, chained as a batch, if any are ready. */
  pick(): Entry<T> | undefined;
  /** What to call for the entries just picked, where that is not simply the handler. */
  handlerFor?(task: Task<T>, handler: Work): Work;
  /** The work that began with the entry of this index is over, a pending promise included. */
  release?(index: number): void;
  /** What waits is to be picked without waiting for more. */
  flush?(): void;
  /** Nothing is left to pick, and nothing more will come. */
  exhausted?(): void;
}

/** Decides when attempts start, first ones and later ones alike. */
export interface Starter {
  /** Starts one attempt if it may, be it through `startNext`. */
  step(): boolean;
  /** An attempt is about to start. */
  pass(): void;
}

/** What a consumer's policies add to it. A plain handler needs none of it. */
export interface Equipment<T> {
  makeCall?: CallMaker<T>;
  picker?: Picker<T> | undefined;
  starter?: Starter | undefined;
  /** Whether the stream must not complete yet, though no item is running. */
  isBusy?: (() => boolean) | undefined;
  /** Hears that a started item has gone back, while the consumer goes on. */
  gaveBack?: ((reason: unknown) => void) | undefined;
  status?: () => ConsumerStatus;
}
