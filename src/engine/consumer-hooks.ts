/* The places at which policies attach to a consumer, beside the layers around its calls. */
import type { Entry } from './entry.js';
import type { ConsumerStatus } from './interfaces.js';
import type { CallMaker, SlotView, Work } from './call-interfaces.js';

/** Chooses what a consumer works on next, where that is not simply the next item. */
export interface Picker<T> {
  /** Takes entries out of the buffer, chained as a batch, if any are ready. */
  pick(): Entry<T> | undefined;
  /** What to call for the entries just picked, where that is not simply the handler. */
  handlerFor?(slot: SlotView<T>, handler: Work): Work;
  /** A slot's work is over, a pending promise included. */
  release?(slot: SlotView<T>): void;
  /** What waits is to be picked without waiting for more. */
  flush?(): void;
  /** Nothing is left to pick, and nothing more will come. */
  exhausted?(): void;
}

/** What a picker asks before it takes anything out of the buffer. */
export interface Admission<T> {
  /** Whether an attempt at up to `size` items, beginning with this one, may start now. */
  admits(first: Entry<T>, size: number): boolean;
  /** Whether this entry fits into that attempt too. If so, it is part of it. */
  adds(entry: Entry<T>): boolean;
}

/** Decides when attempts start, first ones and later ones alike. */
export interface Starter {
  /** Starts one attempt if it may, be it through `startNext`. */
  step(): boolean;
  /** An attempt is about to start. */
  pass(): void;
}

/** What a consumer's policies add to it. A plain handler needs none of it. */
export interface ConsumerHooks<T> {
  makeCall?: CallMaker<T>;
  picker?: Picker<T> | undefined;
  starter?: Starter | undefined;
  admission?: Admission<T> | undefined;
  /** Whether the stream must not complete yet, though no item is running. */
  isBusy?: (() => boolean) | undefined;
  /** Hears that a started item has gone back, while the consumer goes on. */
  gaveBack?: ((reason: unknown) => void) | undefined;
  /** Hears that it has nothing more to do for now. */
  onIdle?: (() => void) | undefined;
  status: ConsumerStatus;
}
