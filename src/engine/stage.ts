/*
 * A stage: a bounded buffer with its consumers, from its start to its end. `loop.ts` moves the items.
 *
 *   open → closing → closed → drained       Any of the first three may go to aborting → aborted.
 *
 * It ends once it is closed, nothing is left in it, and every hand-back is over.
 */
import {
  QueueClosedError,
  QueueFullError,
  isDrainError,
  withSuppressed,
  type Failure,
} from '../support/errors.js';
import { causesOf } from '../support/printable.js';
import { reportTo } from '../support/user-code.js';
import { adviseTo, type Warning } from '../support/warning.js';
import type { Abandoned } from './abandoned.js';
import type { StageConsumer } from './consumers.js';
import type { Entry } from './entry.js';
import type { Fillable, Intake, Stoppable } from './interfaces.js';
import { HandBack, ReturnedItems } from './hand-back.js';
import type { StageWatcher } from './ledger.js';
import { Loop } from './loop.js';
import { displace } from './overflow.js';
import type { Supervisor } from './supervisor.js';

type StagePhase = 'open' | 'closing' | 'closed' | 'drained' | 'aborting' | 'aborted';

export class Stage<T> extends Loop<T> implements Fillable<T>, Stoppable<T> {
  readonly leftovers = new ReturnedItems<T>();
  readonly errors: unknown[] = [];
  intake: Intake | undefined = undefined;
  /** What consumers fail with when they are done: the source's error, or the abort's. */
  failure: Failure | undefined = undefined;
  /** The source's error, if an abort came before it could be passed on and no report has it. */
  suppressed: Failure | undefined = undefined;
  private state: StagePhase = 'open';
  private lastWarning = '';
  private handBacks: Set<HandBack<T>> | undefined = undefined;
  private parts: Map<object, unknown> | undefined = undefined;

  get capacity(): number {
    return this.ledger.capacity;
  }

  get bytes(): number {
    return this.ledger.bytes;
  }

  get openPermits(): number {
    return this.ledger.reserved;
  }

  get oldest(): Entry<T> | undefined {
    return this.buffer.oldest;
  }

  get consumers(): StageConsumer<T>[] {
    return this.consumerSet.toArray();
  }

  get hasOnAbandon(): boolean {
    return this.plan.onAbandon !== undefined;
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  get isClosed(): boolean {
    return this.state !== 'open' && this.state !== 'closing';
  }

  get isAborted(): boolean {
    return this.state === 'aborting' || this.state === 'aborted';
  }

  get isEnded(): boolean {
    return this.state === 'drained' || this.state === 'aborted';
  }

  /** Nothing is left to start, and nothing more will come. */
  get isSpent(): boolean {
    return this.isAborted || (this.isClosed && this.counts.queued + this.ledger.reserved === 0);
  }

  get isHandingBack(): boolean {
    return this.handBacks !== undefined && this.handBacks.size > 0;
  }

  get maySend(): boolean {
    return this.consumers.some(({ seesSignal }) => seesSignal);
  }

  /** Comes under a supervisor that was found while it runs, unless it has one or it is too late. */
  join(supervisor: Supervisor): void {
    if (!this.supervisor && !this.isEnded && !supervisor.isPastConsumers)
      this.supervise(supervisor);
  }

  /** A stage that is too late to be waited for is still reported. */
  supervise(supervisor: Supervisor): void {
    this.supervisor = supervisor;
    if (!supervisor.isPastConsumers) supervisor.adopt(this);
    for (const consumer of this.consumers) consumer.joined(supervisor);
  }

  /** Whether a stop is under way, and is why an attempt has failed with this error. */
  isStopError(error: unknown): boolean {
    const { supervisor } = this;
    if (!supervisor?.isStopping && !this.intake?.isStopping?.()) return false;
    // A full queue counts, because a stop keeps a durable one from emptying.
    return causesOf(error).some(
      (cause) =>
        cause instanceof QueueClosedError ||
        cause instanceof QueueFullError ||
        isDrainError(cause) ||
        supervisor?.isRequest(cause),
    );
  }

  /** The one instance of a policy's class that all of its consumers share. */
  shared<P>(Part: new (stage: Stage<T>) => P): P {
    const parts = (this.parts ??= new Map());
    if (!parts.has(Part)) parts.set(Part, new Part(this));
    return parts.get(Part) as P;
  }

  flush(): void {
    for (const consumer of this.consumers) consumer.flush();
  }

  watch(watcher: StageWatcher<T>): () => void {
    return this.ledger.watch(watcher);
  }

  fillFrom(intake: Intake): void {
    this.intake = intake;
  }

  offer(entry: Entry<T>, mayMakeRoom: boolean): boolean {
    if (!this.isFull || !mayMakeRoom || !this.budget.mayOverrun(this.counts.running)) {
      return this.fit(entry);
    }
    let isAccepted = false;
    this.makeRoom(() => (isAccepted = this.fit(entry)));
    return isAccepted;
  }

  notice(): void {
    if (!this.isAborted) this.intake?.notice?.();
  }

  expectNoMore(): void {
    if (this.state === 'open') this.state = 'closing';
  }

  close(failure?: Failure): void {
    if (this.isClosed) return;
    const outer = this.enter();
    this.state = 'closed';
    this.failure = failure;
    if (failure) this.recordError(failure.error);
    this.demand.revoke();
    this.leave(outer);
  }

  /** Notes an error that ends the stage. */
  recordError(error: unknown): void {
    this.errors.push(error);
  }

  /**
   * Interrupts all work, hands back every unfinished item, and fails the consumers.
   *
   * @returns With `atOnce`, which waits for no promise, the items that were handed back.
   */
  abort(error: unknown, atOnce = false): Abandoned<T>[] {
    const outer = this.enter();
    const consumers = this.isAborted || this.isEnded ? undefined : this.consumers;
    const handBack = consumers && this.interrupt(error);
    const hurry = (each: HandBack<T>): Abandoned<T>[] =>
      each === handBack ? each.deliver() : each.hurry();
    const items = atOnce ? [...(this.handBacks ?? [])].flatMap(hurry) : [];
    for (const each of this.handBacks ?? []) each.shorten();
    handBack?.close();
    for (const consumer of consumers ?? []) consumer.end(this.failure);
    this.leave(outer);
    return items;
  }

  beginHandBack(reason: unknown): HandBack<T> {
    return new HandBack(this, this.leftovers, reason);
  }

  await(handBack: HandBack<T>): void {
    (this.handBacks ??= new Set()).add(handBack);
  }

  /** @returns Whether it was still awaited. */
  forget(handBack: HandBack<T>): boolean {
    return this.handBacks?.delete(handBack) === true;
  }

  giveUp(): void {
    for (const handBack of this.handBacks ?? []) {
      if (handBack.giveUp()) this.supervisor?.reportOpen(`${this.name}/onAbandon`);
    }
    this.end();
  }

  /** Reports that a user's callback threw. */
  report(callback: string, error: unknown): void {
    reportTo(this.supervisor, `${this.name}/${callback}`, error);
  }

  /** A mistake in a handler would otherwise be told for every item. */
  advise(warning: Warning): void {
    if (warning.message === this.lastWarning) return;
    this.lastWarning = warning.message;
    adviseTo(this.supervisor, warning);
  }

  protected rest(): void {
    if (this.isEnded) return;
    this.ledger.tell('changed');
    if (!this.isSpent || this.hasNews) return;
    this.consumerSet.windDown();
    if (this.counts.running === 0 && this.consumerSet.isEmpty && !this.isHandingBack) this.end();
  }

  private fit(entry: Entry<T>): boolean {
    if (this.isClosed) return false;
    if (this.isFull && !this.replaces(entry)) return displace(this, entry);
    this.accept(entry);
    return true;
  }

  private interrupt(error: unknown): HandBack<T> {
    const handBack = this.beginHandBack(error);
    // A shutdown gives all its stages the same error, and has its report for their own.
    const own = this.supervisor ? undefined : this.failure;
    this.state = 'aborting';
    this.failure = { error };
    handBack.addQueued();
    // The source goes first: a stage before this one would take a revoked demand as leave to emit.
    const earlier = this.intake?.stop(error) ?? undefined;
    this.suppressed = own ?? earlier;
    if (this.suppressed && this.suppressed.error !== error) {
      if (isDrainError(error)) error.cause ??= this.suppressed.error;
      else if (earlier) this.failure = { error: withSuppressed(error, earlier.error) };
    }
    this.demand.revoke();
    for (const consumer of this.consumers) consumer.detach(handBack);
    return handBack;
  }

  private end(): void {
    if (this.isEnded) return;
    this.state = this.isAborted ? 'aborted' : 'drained';
    this.budget.stop();
    this.ledger.tell('ended');
    this.supervisor?.release(this);
  }
}
