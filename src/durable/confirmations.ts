import { UnconfirmedAckError } from './errors.js';
import { Pending } from './pending.js';
import type { Delivery } from './store.js';

/** What a consumer has told the store, and the store has yet to confirm. */
export class Confirmations {
  /** Until the stop, a lost claim is routine: the item comes again, and the consumer goes on. */
  #isStopping = false;
  /** The store's latest failure, if it has had one. */
  #cause: unknown;
  /** An unconfirmed release only delays its item, so it is waited for, but has no id to report. */
  readonly #unanswered = new Pending<{ id: string | undefined }>();
  readonly #refusedIds: string[] = [];

  constructor(private readonly name: string) {}

  get error(): UnconfirmedAckError | undefined {
    const ids = [...this.#refusedIds, ...[...this.#unanswered].flatMap(({ id }) => id ?? [])];
    return ids.length > 0 ? new UnconfirmedAckError(this.name, ids, this.#cause) : undefined;
  }

  beginStop(): void {
    this.#isStopping = true;
  }

  blame(error: unknown): void {
    this.#cause = error;
  }

  /** @param handled - The delivery, unless it is only being put back. */
  expect(answer: Promise<boolean>, handled?: Delivery): void {
    const told = { id: handled?.id };
    this.#unanswered.add(told);
    void answer.then((isConfirmed) => {
      if (!isConfirmed && this.#isStopping && handled) this.#refusedIds.push(handled.id);
      this.#unanswered.delete(told);
    });
  }

  answered(): Promise<void> {
    return this.#unanswered.emptied();
  }
}
