import { noop, type Unsubscribable } from 'rxjs';
import { Consumer } from '../engine/consumer.js';
import type { Entry } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import { ItemClaim, ClaimCall, type Claim, type ClaimState } from '../policies/claim.js';
import { compose } from '../policies/compose.js';
import { QueueClosedError } from '../support/errors.js';
import { List, type ListNode } from '../support/list.js';
import { onAbort } from './waiting.js';

interface Taker<T> extends ListNode<Taker<T>> {
  /** @param letGo - Hands the item back, as one of which nothing is left running. */
  resolve(claim: Claim<T>, letGo: (reason: unknown) => void): void;
  reject(error: unknown): void;
  signal: AbortSignal | undefined;
  listener: Unsubscribable | undefined;
}

/** What is behind `take` and `for await`: gives each waiting taker one claim, in turn. */
export class Takers<T> {
  readonly consumer: Consumer<T>;
  private readonly takers = new List<Taker<T>>();

  constructor(
    readonly stage: Stage<T>,
    ownsStage: boolean,
  ) {
    // Takers hear of the end as soon as nothing is left to take, though others still hold claims.
    const dismiss = (): void => this.dismiss();
    const give = (call: ClaimCall<T>, item: T, claim: ClaimState): void =>
      this.remove(this.takers.first as Taker<T>).resolve(
        new ItemClaim(call, item, claim),
        (reason) => call.letGo(claim, reason),
      );
    const plan = compose<T>(
      noop,
      { concurrency: Number.MAX_SAFE_INTEGER, demand: null },
      {
        picker: () => ({ pick: () => this.pick(), exhausted: dismiss }),
        claims:
          (consumer) =>
          (...own) =>
            new ClaimCall(...own, consumer, give, false),
      },
    );
    const observer = { next: noop, error: dismiss, complete: dismiss };
    this.consumer = new Consumer(stage, observer, plan, ownsStage);
  }

  get isInUse(): boolean {
    return !this.consumer.isIdle || this.takers.first !== undefined;
  }

  take(
    signal: AbortSignal | undefined,
    resolve: Taker<T>['resolve'],
    reject: Taker<T>['reject'],
  ): void {
    if (signal?.aborted) return reject(signal.reason);
    if (this.stage.isSpent) return reject(this.closedError());
    const taker: Taker<T> = {
      previous: undefined,
      next: undefined,
      resolve,
      reject,
      signal,
      listener: undefined,
    };
    this.takers.push(taker);
    if (signal) taker.listener = onAbort(signal, () => this.remove(taker).reject(signal.reason));
    this.stage.run();
  }

  private pick(): Entry<T> | undefined {
    // A signal is marked as aborted before its listeners run, and an earlier one may send an item.
    for (let taker; (taker = this.takers.first)?.signal?.aborted;) {
      this.remove(taker).reject(taker.signal.reason);
    }
    return this.takers.first && this.stage.buffer.take();
  }

  private dismiss(): void {
    for (let taker; (taker = this.takers.first);) this.remove(taker).reject(this.closedError());
  }

  private remove(taker: Taker<T>): Taker<T> {
    this.takers.remove(taker);
    taker.listener?.unsubscribe();
    return taker;
  }

  private closedError(): Error {
    const { name, failure } = this.stage;
    const advice = failure ? 'It was aborted; see the cause.' : 'Nothing is left to take.';
    const error = new QueueClosedError(name, undefined, advice);
    if (failure) error.cause = failure.error;
    return error;
  }
}
