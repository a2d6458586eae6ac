import { noop, type Unsubscribable } from 'rxjs';
import { ClaimConsumer, SlotClaim, type Claim } from '../engine/claims.js';
import { QueueClosedError } from '../support/errors.js';
import { List, type Link } from '../support/list.js';
import type { Slot } from '../engine/slot.js';
import type { Stage } from '../engine/stage.js';
import { onAbort } from './waiting.js';

interface Taker<T> extends Link<Taker<T>> {
  resolve(claim: Claim<T>, slot: Slot<T>): void;
  reject(error: unknown): void;
  signal: AbortSignal | undefined;
  listener: Unsubscribable | undefined;
}

/** The consumer behind `take` and `for await`: gives each waiting taker one claim, in turn. */
export class Takers<T> extends ClaimConsumer<T> {
  private readonly takers = new List<Taker<T>>();

  constructor(stage: Stage<T>) {
    const options = { concurrency: Number.MAX_SAFE_INTEGER, demand: null };
    super(stage, { next: noop, error: noop, complete: noop }, { options });
  }

  get isInUse(): boolean {
    return !this.isIdle || this.takers.first !== undefined;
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

  /** Takers hear of the end as soon as nothing is left to take, though others still hold claims. */
  override step(): boolean {
    if (this.stage.isSpent) this.dismiss();
    return super.step();
  }

  override end(failure: { error: unknown } | undefined): void {
    super.end(failure);
    this.dismiss();
  }

  protected override wantsItem(): boolean {
    // A signal is marked as aborted before its listeners run, and an earlier one may send an item.
    for (let taker; (taker = this.takers.first)?.signal?.aborted;) {
      this.remove(taker).reject(taker.signal.reason);
    }
    return this.takers.first !== undefined;
  }

  protected override begin(slot: Slot<T>): void {
    this.remove(this.takers.first as Taker<T>).resolve(new SlotClaim(slot), slot);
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
