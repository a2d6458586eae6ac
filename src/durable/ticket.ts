import type { Entry, Outcome, Receipt } from '../engine/entry.js';
import type { Delivery } from './store.js';

export interface Postponement {
  delayMs: number;
  attempts: number;
}

/** Ties an entry of the stage to its delivery, and gathers what the store is to be told of it. */
export class Ticket implements Receipt {
  #lastResult: unknown;
  #postponement: Postponement | undefined;

  constructor(
    readonly delivery: Delivery,
    private readonly onSettled: (ticket: Ticket, outcome: Outcome, why: unknown) => void,
  ) {}

  /** Every entry that a durable consumer works on has one. */
  static of(entry: Entry<unknown>): Ticket {
    return entry.label?.receipt as Ticket;
  }

  get lastResult(): unknown {
    return this.#lastResult;
  }

  get postponement(): Postponement | undefined {
    return this.#postponement;
  }

  /** The entry is about to be cancelled, so that its item waits in the store. */
  postpone(postponement: Postponement): void {
    this.#postponement = postponement;
  }

  result(value: unknown): void {
    this.#lastResult = value;
  }

  settled(outcome: Outcome, why: unknown): void {
    this.onSettled(this, outcome, why);
  }
}
