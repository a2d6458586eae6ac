/* What becomes of a stored item that has failed, in whichever stage: another attempt, or none. */
import type { CallHost } from '../engine/call-interfaces.js';
import { delayAfter, isWorthRetrying, namedDelay, type RetryOptions } from '../policies/retry.js';
import { ItemTooLargeError, type Failure } from '../support/errors.js';
import { FailureLog } from '../support/failure-log.js';
import { ask } from '../support/user-code.js';
import { MAX_WINDOW, type ConsumePlan } from './consume-options.js';
import type { Delivery } from './store.js';
import type { DeliveredItem } from './delivered-item.js';

export class RedeliveryPolicy<T> {
  /** The items that have failed in a later stage, by id, and how many parts were filtered then. */
  readonly #unwritten = new Map<string, Failure & { filteredParts: number }>();
  readonly #log: FailureLog;

  constructor(
    private readonly plan: ConsumePlan<T>,
    private readonly host: Pick<CallHost, 'name' | 'report' | 'advise'>,
  ) {
    this.#log = new FailureLog(host);
  }

  /**
   * An item seems done. If more of it was filtered than in its failed attempt, as by `distinct`, what
   * failed then has not been done now.
   */
  failureOf({ delivery, filteredParts }: DeliveredItem<T>): Failure | undefined {
    const earlier = this.#unwritten.get(delivery.id);
    if (earlier && filteredParts > earlier.filteredParts) return earlier;
    this.#unwritten.delete(delivery.id);
    return undefined;
  }

  /** @returns The wait before the item's next attempt, or nothing if it is to be a dead letter. */
  delayAfter(failed: DeliveredItem<T>, error: unknown): number | undefined {
    const { host, plan } = this;
    const { options } = plan;
    const { attempt, item, delivery } = failed;
    const retry = this.#retryOf(delivery);
    const isSpent = attempt >= retry.attempts || (failed.hasFailedAtOrigin && plan.retriesInPlace);
    // No retry makes an item fit its rate.
    const isHopeless = failed.hasFailedAtOrigin && error instanceof ItemTooLargeError;
    const goesOn = !isSpent && !isHopeless && isWorthRetrying(host, retry, error, attempt);
    // It may have failed for the fault of another in its batch, so it has one more attempt, alone.
    if (!goesOn && (!failed.hasFailedInCompany || options.onCheckpoint)) {
      return void this.#unwritten.delete(delivery.id);
    }
    if (!failed.hasFailedAtOrigin) this.#remember(failed, error);
    const delayMs = (goesOn ? delayAfter : namedDelay)(host, retry, error, attempt) ?? 0;
    this.onRetry(item, error, attempt, delivery);
    return delayMs;
  }

  readonly onRetry = (item: T, error: unknown, attempt: number, delivery?: Delivery): void => {
    const { host, plan } = this;
    ask(host, 'onRetry', () => plan.options.onRetry?.(item, error, attempt));
    // Whoever gives a `retry` has thought of failures.
    if (plan.options.retry) return;
    const attempts = `attempt ${attempt} of ${this.#retryOf(delivery).attempts}`;
    const which = delivery ? `Item ${JSON.stringify(delivery.id)}` : 'An item';
    this.#log.tell(`${which} of "${host.name}" failed in ${attempts}`, error);
  };

  #retryOf(delivery: Delivery | undefined): RetryOptions {
    const { retry, options } = this.plan;
    return options.retry || !retry.requeue ? retry : { ...retry, ...delivery?.retry };
  }

  /** Another worker may finish the item, so the oldest are forgotten in the end. */
  #remember({ delivery: { id }, filteredParts }: DeliveredItem<T>, error: unknown): void {
    const unwritten = this.#unwritten;
    if (!unwritten.has(id)) unwritten.set(id, { error, filteredParts });
    if (unwritten.size > MAX_WINDOW) unwritten.delete(unwritten.keys().next().value as string);
  }
}
