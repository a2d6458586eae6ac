/*
 * What a consumer has told the store, and the store has yet to confirm.
 *
 * Invariants:
 * - A consumer's stream completes only when everything since its stop is confirmed.
 * - A shutdown waits for that in its `consumers` phase, but never past its own limits. What is
 *   unconfirmed then is in its report.
 */
import { Subscription, type Observer } from 'rxjs';
import { now } from '../support/clock.js';
import type { Member } from '../shutdown/member.js';
import type { Scope } from '../shutdown/scope.js';
import { UnconfirmedAckError } from './errors.js';
import { Pending } from './pending.js';
import type { Delivery, Tap } from './store.js';
import type { Postponement } from './ticket.js';

export class Receipts {
  /** Until the stop, a lost claim is routine: the item comes again, and the consumer goes on. */
  #isStopping = false;
  /** The store's failure, if it has had one. */
  #cause: unknown;
  readonly #unanswered = new Pending<Delivery>();
  /** An unconfirmed release only delays its item, so it is waited for, but not reported by id. */
  readonly #released = new WeakSet<Delivery>();
  readonly #refusedIds: string[] = [];

  constructor(
    private readonly name: string,
    private readonly scope: Scope | undefined,
  ) {}

  beginStop(): void {
    this.#isStopping = true;
  }

  blame(error: unknown): void {
    this.#cause ??= error;
  }

  expect(delivery: Delivery, answer: Promise<boolean>): void {
    this.#unanswered.add(delivery);
    void answer.then((isConfirmed) => {
      if (!isConfirmed && this.#isStopping && !this.#released.has(delivery)) {
        this.#refusedIds.push(delivery.id);
      }
      this.#unanswered.delete(delivery);
    });
  }

  release(delivery: Delivery): void {
    this.#released.add(delivery);
    this.expect(delivery, delivery.release());
  }

  postpone(delivery: Delivery, { delayMs, attempts }: Postponement): void {
    this.#released.add(delivery);
    this.expect(delivery, (delivery as Required<Delivery>).postpone(delayMs, attempts));
  }

  answered(): Promise<void> {
    return this.#unanswered.emptied();
  }

  /** The stage has ended: waits for the last answers, closes the tap, and ends the stream. */
  conclude(tap: Tap, stream: Observer<unknown>, onEnd: () => void): void {
    const { scope } = this;
    const name = `${this.name}/acknowledgements`;
    const wait = new Subscription();
    const end = (isClosed: boolean): void => {
      if (wait.closed) return;
      wait.unsubscribe();
      const error = this.#unconfirmed();
      if (!isClosed) void tap.close(true);
      if (error) scope?.addProblem({ kind: 'stage', name, state: 'failed', error });
      else if (!isClosed) scope?.addProblem({ kind: 'stage', name, state: 'open' });
      onEnd();
      if (error) stream.error(error);
      else stream.complete();
      scope?.leave(member);
    };
    const member: Member = {
      kind: 'stage',
      name,
      phase: 'consumers',
      abort: (error) => stream.error(error),
      giveUp: () => end(false),
    };
    scope?.join(member);
    if (scope?.sequence.isOver('consumers')) wait.add(scope.after(timeLeft(scope), member.giveUp));
    void tap
      .pause()
      .then(() => this.answered())
      .then(() => tap.close(false))
      .then(() => end(true));
  }

  #unconfirmed(): UnconfirmedAckError | undefined {
    const waiting = [...this.#unanswered].filter((delivery) => !this.#released.has(delivery));
    const ids = [...this.#refusedIds, ...waiting.map(({ id }) => id)];
    return ids.length > 0 ? new UnconfirmedAckError(this.name, ids, this.#cause) : undefined;
  }
}

/** How long an aborted consumer may wait. The last quarter of `cleanupMs` is left for resources. */
function timeLeft({ sequence, settleMs }: Scope): number {
  if (sequence.state !== 'aborting') return settleMs;
  return Math.max(0, sequence.endsAt - now() - Math.ceil(settleMs / 2));
}
