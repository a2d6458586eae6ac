/*
 * One subscription to a source whose items want an answer: a store, `withAck` or a checkpoint.
 *
 * The source completes at once, or a partial batch would wait in a circle. It is the last stage
 * that waits for the answers before it completes, and a shutdown waits for them too.
 */
import { Subscription, noop } from 'rxjs';
import type { Failure } from '../support/errors.js';
import type { AckSourceView, ItemCounts, Supervisor } from './supervisor.js';

export function noItems(): ItemCounts {
  return { accepted: 0, done: 0, failed: 0, handedBack: 0, unacknowledged: 0, retried: 0 };
}

export class AckSource implements AckSourceView {
  readonly items = noItems();
  readonly lifetime = new Subscription();
  onAnswer: AckSourceView['onAnswer'];
  /** The items that are under way, and the answers that are. */
  private pending = 0;
  private isEnded = false;
  private failure: Failure | undefined;
  private waiters: ((failure?: Failure) => void)[] = [];
  private leave: (() => void) | undefined;

  /** @param onGiveUp - Reports what is still unanswered, when a shutdown waits no longer. */
  constructor(
    readonly name: string,
    private readonly onGiveUp: () => void,
  ) {}

  join(supervisor: Supervisor | undefined): void {
    if (!this.lifetime.closed) this.leave ??= supervisor?.awaitAnswers(this);
  }

  /** An item sets out. It is pending until `release`. */
  open(): void {
    this.items.accepted++;
    this.items.unacknowledged++;
    this.pending++;
  }

  /** An item that is to be tried again counts as accepted only when it comes back. */
  count(outcome: 'done' | 'failed' | 'handedBack' | 'retried'): void {
    this.items.unacknowledged--;
    this.items[outcome]++;
    if (outcome === 'retried') this.items.accepted--;
  }

  retain(): void {
    this.pending++;
  }

  release(): void {
    if (--this.pending === 0 && (this.isEnded || this.waiters.length > 0)) this.settle();
  }

  /** No more items will set out. */
  end(): void {
    this.isEnded = true;
    if (this.pending === 0) this.settle();
  }

  whenAnswered(waiter: (failure?: Failure) => void): void {
    if (this.pending === 0 || this.failure) waiter(this.failure);
    else this.waiters.push(waiter);
  }

  /** The stream fails now, though answers may yet come. */
  abort(error: unknown): void {
    this.failure ??= { error };
    this.wake();
  }

  giveUp(): void {
    if (this.pending > 0) this.onGiveUp();
    this.isEnded = true;
    this.settle();
  }

  private wake(): void {
    for (const waiter of this.waiters.splice(0)) waiter(this.failure);
  }

  private settle(): void {
    this.wake();
    if (!this.isEnded || this.lifetime.closed) return;
    this.lifetime.unsubscribe();
    (this.leave ?? noop)();
  }
}

/** Calls `work` once all these have their answers, or as soon as one fails. */
export function whenAllAnswered(
  sources: Iterable<AckSource> = [],
  work: (failure?: Failure) => void,
): void {
  const all = [...sources];
  let left = all.length + 1;
  const answered = (failure?: Failure): void => {
    if (left <= 0) return;
    left = failure ? 0 : left - 1;
    if (left === 0) work(failure);
  };
  for (const source of all) source.whenAnswered(answered);
  answered();
}
