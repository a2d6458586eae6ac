/* When a queue pauses and closes, by hand or by its shutdown's phases. */
import type { Consumer } from '../engine/consumer.js';
import type { Stage } from '../engine/stage.js';
import { returnQueued } from '../policies/return-queued.js';
import { CONSUMERS, PRODUCERS } from '../shutdown/phases.js';
import type { Member } from '../shutdown/member.js';
import type { Scope } from '../shutdown/scope.js';
import { reportHoldUps } from '../shutdown/stage-member.js';
import { DrainAbortedError } from '../support/errors.js';
import type { Senders } from './senders.js';

export class QueueLifecycle<T> {
  private mayPause = true;
  private isPaused = false;
  /** A consumer has left, and none has come since. */
  private lostConsumer = false;
  /** Ends the wait for a root's request, at which the queue would join it. */
  private unwatchRoot: (() => void) | undefined;

  constructor(
    private readonly stage: Stage<T>,
    private readonly senders: Senders<T>,
    private readonly isConsumed: () => boolean,
    private readonly drainsRunning: boolean,
  ) {
    stage.fillFrom({
      stop: (reason) => senders.close(false, reason),
      notice: () => this.notice(),
      senders: () => ({ waiting: senders.waiting, producers: senders.producers }),
      blocked: () => senders.blocked,
    });
  }

  private get scope(): Scope | undefined {
    return this.stage.supervisor as Scope | undefined;
  }

  follow(scope: Scope): void {
    this.stage.supervise(scope);
    if (scope.isStopping) this.notice();
  }

  /** The queue joins the root of a consumer's shutdown. If a child stops alone, so does the consumer. */
  runUnder(scope: Scope, consumer: Consumer<T>): void {
    const { root } = scope;
    const join = (): void => {
      if (!this.scope && !this.stage.isEnded && !root.isPastConsumers) this.follow(root);
    };
    if (scope === root || root.isStopping) join();
    // Only at its request, or a root would keep the queue of every child that it ever had.
    else if (!this.scope) this.unwatchRoot ??= root.watch({ requested: join });
    if (scope === this.scope) return;
    const retire = (): unknown => this.scope?.isStopping || consumer.retire();
    consumer.onStop(scope.sequence.began$('consumers').subscribe(retire));
    const leave = (): void => scope.leave(member);
    const { name } = this.stage;
    const member: Member = {
      kind: 'consumer',
      name,
      phase: 'consumers',
      takesFrom: this.stage,
      giveUp: leave,
    };
    if (!scope.isPastConsumers) scope.join(member);
    consumer.onStop(() => this.stage.soon(leave));
  }

  pause(): void {
    if (!this.mayPause || this.isPaused) return;
    this.isPaused = true;
    this.stage.halt();
    this.stage.run();
  }

  resume(): void {
    if (!this.isPaused) return;
    this.isPaused = false;
    this.stage.resume();
  }

  close(afterProducers: boolean): void {
    const { stage } = this;
    stage.inside(() => {
      this.liftPause();
      this.senders.close(afterProducers);
    });
  }

  consumerCame(): void {
    this.lostConsumer = false;
  }

  consumerLeft(): void {
    const { stage } = this;
    this.lostConsumer = true;
    if (stage.counts.queued + stage.leftovers.untaken.length === 0 && !this.isConsumed()) {
      this.unwatchRoot?.();
      this.unwatchRoot = undefined;
    }
    if (this.scope?.sequence.index !== CONSUMERS || stage.isSpent) return;
    // `retry` subscribes again only after it has unsubscribed.
    const check = stage.after(0, () => this.abortIfDeserted());
    stage.watch({ ended: () => check.unsubscribe() });
  }

  private liftPause(): void {
    this.mayPause = false;
    this.resume();
  }

  private notice(): void {
    const { stage, senders } = this;
    const scope = this.scope as Scope;
    const { index } = scope.sequence;
    if (index < PRODUCERS) return this.liftPause();
    if (stage.isOpen && !scope.isPastConsumers) senders.open(senders.followUps);
    if (this.drainsRunning && index === PRODUCERS) returnQueued(stage);
    this.close(true);
    if (index === CONSUMERS) this.abortIfDeserted();
    if (senders.handles.has(senders.followUps)) {
      scope.followUps.closeWhenIdle(stage, () => senders.release(senders.followUps));
    }
  }

  /** Waiting for the deadline would be in vain if every consumer has left. */
  private abortIfDeserted(): void {
    const { stage, senders } = this;
    if (!this.lostConsumer || this.isConsumed()) return;
    senders.release(senders.followUps);
    if (stage.isSpent) return;
    reportHoldUps(stage, this.scope as Scope);
    stage.abort(new DrainAbortedError(`"${stage.name}" has no consumer left`));
  }
}
