/*
 * How many items one consumer claims.
 *
 * - An item that has left the consumer's stage frees its place there, and the later stages bound the
 *   rest. The room for those only grows, by doubling, so that claims stay few and large.
 * - Quick failure removes backpressure. So after a run of failures one item is claimed at a time,
 *   until one succeeds, and after a pause if the failure has wasted the work of earlier stages.
 * - All that is claimed along with a suspect goes back, and a crash makes suspects of a whole window.
 *   So after one, a claim takes one item, and twice as many as the last while no other turns up.
 */
import type { Unsubscribable } from 'rxjs';
import type { CallHost } from '../engine/call-interfaces.js';
import { FailureRun } from '../policies/breaker.js';
import { MAX_WINDOW } from './consume-options.js';

const FAILURES = 5;
const FIRST_PAUSE_MS = 10;
const LAST_PAUSE_MS = 1_000;

export class ClaimWindow implements Unsubscribable {
  #forLaterStages = 0;
  #perClaim = Infinity;
  readonly #failures = new FailureRun(FAILURES);
  #pauseMs = FIRST_PAUSE_MS;
  #pause: Unsubscribable | undefined;

  constructor(private readonly host: Pick<CallHost, 'after'>) {}

  get isThrottled(): boolean {
    return this.#failures.isOutage;
  }

  get isPaused(): boolean {
    return this.#pause !== undefined;
  }

  /**
   * @param own - What the consumer's stage holds.
   * @param held - How many items are claimed and not settled.
   * @param passedOn - How many items are in later stages now.
   * @param waiting - How many wait in memory: for their next attempt, or perhaps in a lingering batch,
   *   which the next item to be tried alone starts.
   */
  sizeFor(own: number, held: number, passedOn: number, waiting: number): number {
    while (this.#forLaterStages < passedOn) this.#forLaterStages = this.#forLaterStages * 2 || 1;
    const size = Math.min(own + this.#forLaterStages, held + this.#perClaim, MAX_WINDOW);
    return this.isThrottled ? Math.min(size, waiting + 1) : size;
  }

  delivered(isSuspect: boolean): void {
    this.#perClaim = isSuspect ? 1 : this.#perClaim + 1;
  }

  succeeded(): void {
    this.#failures.end();
    this.#pauseMs = FIRST_PAUSE_MS;
    this.unsubscribe();
  }

  failed(id: string, isWasteful: boolean): void {
    this.#failures.add(id);
    if (!this.isThrottled || !isWasteful || this.#pause) return;
    this.#pause = this.host.after(this.#pauseMs, () => (this.#pause = undefined));
    this.#pauseMs = Math.min(this.#pauseMs * 2, LAST_PAUSE_MS);
  }

  unsubscribe(): void {
    this.#pause?.unsubscribe();
    this.#pause = undefined;
  }
}
