import { UnconfirmedAckError } from './errors.js';
import { Pending } from './pending.js';
import type { Delivery } from './store.js';

interface SentAnswer {
  readonly delivery: Delivery;
  readonly isHandled: boolean;
}

/** An unconfirmed release only delays its item, unless it has stored a copy. */
function mayRepeat({ delivery, isHandled }: SentAnswer): boolean {
  return isHandled || delivery.mayBeDoubled === true;
}

/** What a consumer has told the store, and the store has yet to confirm. */
export class Confirmations {
  /** Until the stop, a lost claim is routine: the item comes again, and the consumer goes on. */
  #isStopping = false;
  /** The store's latest failure, if it has had one. */
  #cause: unknown;
  readonly #unanswered = new Pending<SentAnswer>();
  readonly #refusedIds: string[] = [];

  constructor(private readonly name: string) {}

  get error(): UnconfirmedAckError | undefined {
    const open = [...this.#unanswered].filter(mayRepeat).map(({ delivery }) => delivery.id);
    const ids = [...this.#refusedIds, ...open];
    return ids.length > 0 ? new UnconfirmedAckError(this.name, ids, this.#cause) : undefined;
  }

  beginStop(): void {
    this.#isStopping = true;
  }

  recordError(error: unknown): void {
    this.#cause = error;
  }

  release(delivery: Delivery): void {
    this.expect(delivery.release(), delivery, false);
  }

  expect(answer: Promise<boolean>, delivery: Delivery, isHandled: boolean): void {
    const told = { delivery, isHandled };
    this.#unanswered.add(told);
    void answer.then((isConfirmed) => {
      if (!isConfirmed && this.#isStopping && mayRepeat(told)) this.#refusedIds.push(delivery.id);
      this.#unanswered.delete(told);
    });
  }

  answered(): Promise<void> {
    return this.#unanswered.emptied();
  }
}
