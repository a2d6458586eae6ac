import { Subscription, type Observer, type Unsubscribable } from 'rxjs';
import { currentContext } from '../support/async-context.js';
import { PlannedEnd, QueueClosedError, withSuppressed, type Failure } from '../support/errors.js';
import { causesOf } from '../support/printable.js';
import { ask } from '../support/user-code.js';
import type { Warning } from '../support/warning.js';
import { whenAllAnswered, type AckSource } from './ack-source.js';
import { plainCall } from './call.js';
import { hasGivenSignal } from './context.js';
import type { StageConsumer } from './consumers.js';
import type { Demand } from './demand.js';
import type { Entry, EntryErrors } from './entry.js';
import type { Admission, ConsumerHooks, Picker, Starter } from './consumer-hooks.js';
import type { ConsumerStatus } from './interfaces.js';
import type { HandBack } from './hand-back.js';
import type { Ledger } from './ledger.js';
import { Outlet } from './outlet.js';
import { Pool } from './pool.js';
import type { StageSubscriber } from './stage-subscriber.js';
import { Slot, type SlotOwner } from './slot.js';
import type { Stage } from './stage.js';
import type { Supervisor } from './supervisor.js';
import type { SlotView, Work } from './call-interfaces.js';

export interface ConsumerPlan<T> {
  handler: Work;
  concurrency: number;
  demand: Demand | null | undefined;
  /** Recognises the claims that it emits, if it does. Their results may well arrive late. */
  isClaim?: ((value: unknown) => boolean) | undefined;
  makeHooks(consumer: Consumer<T>): ConsumerHooks<T> | undefined;
}

/** Takes items from a stage into slots, has them worked on, and emits the results. */
export class Consumer<T> implements StageConsumer<T>, SlotOwner<T> {
  readonly name: string;
  readonly ledger: Ledger<T>;
  readonly pool: Pool<Slot<T>>;
  readonly outlet: Outlet;
  admission: Admission<T> | undefined = undefined;
  private state: 'active' | 'retiring' | 'stopped' = 'active';
  private readonly context = currentContext();
  private readonly handler: Work;
  private deadlineListeners: ((leftMs: number) => void)[] | undefined = undefined;
  private hooks: ConsumerHooks<T> | undefined = undefined;
  private picker: Picker<T> | undefined = undefined;
  private starter: Starter | undefined = undefined;
  private teardowns: Subscription | undefined = undefined;

  /** @param ownsStage - It is the stage's only consumer ever, so its end is the stage's. */
  constructor(
    readonly stage: Stage<T>,
    subscriber: Observer<unknown>,
    private readonly plan: ConsumerPlan<T>,
    readonly ownsStage: boolean,
  ) {
    this.name = stage.name;
    this.handler = plan.handler;
    this.ledger = stage.ledger;
    this.pool = new Pool(plan.concurrency, this);
    this.outlet = new Outlet(this, subscriber, plan.demand);
    if (plan.isClaim) this.outlet.keepJobsOut(plan.isClaim);
  }

  /** Joins the stage. Policies may run user code here, which may end the consumer at once. */
  begin(): void {
    const { stage, plan } = this;
    if (stage.isAborted || stage.isEnded) return this.end(stage.failure);
    const outer = this.enter();
    stage.consumerSet.add(this);
    stage.budget.refresh();
    if (stage.supervisor) this.joined(stage.supervisor);
    for (const source of stage.demand.ackSources ?? []) this.expect(source);
    this.hooks = plan.makeHooks(this);
    this.picker = this.hooks?.picker;
    this.starter = this.hooks?.starter;
    this.admission = this.hooks?.admission;
    this.leave(outer);
  }

  get concurrency(): number {
    return this.pool.limit;
  }

  get slots(): Slot<T>[] {
    return this.pool.all.filter((slot) => slot.isBusy).sort((a, b) => a.place - b.place);
  }

  get hasPolicy(): boolean {
    return this.hooks !== undefined;
  }

  get status(): ConsumerStatus {
    return this.hooks?.status ?? {};
  }

  get waitsForNextStage(): boolean {
    return this.outlet.isWaiting && !this.isStopped;
  }

  get supervisor(): Supervisor | undefined {
    return this.stage.supervisor;
  }

  get taskName(): string | undefined {
    return this.outlet.downstream?.taskName;
  }

  get isPaced(): boolean {
    return this.plan.isClaim === undefined;
  }

  /** A function that declares one parameter has no use for a second, unless that has a default. */
  get seesSignal(): boolean {
    return this.handler.length !== 1 || hasGivenSignal(this.stage);
  }

  get isIdle(): boolean {
    return this.pool.busy === 0 && !this.hooks?.isBusy?.();
  }

  get isRetiring(): boolean {
    return this.state === 'retiring';
  }

  get isStopped(): boolean {
    return this.state === 'stopped';
  }

  get isEntered(): boolean {
    return this.stage.isEntered;
  }

  get isAlert(): boolean {
    return this.pool.free > 0 || !this.outlet.isEmpty || this.hooks !== undefined;
  }

  /** Whether an item waits, and nothing of the stage's or the pool's keeps it from starting. */
  get mayStart(): boolean {
    return (
      this.pool.free > 0 && this.stage.hasWork && this.state === 'active' && !this.stage.isPaused
    );
  }

  get isReady(): boolean {
    const isPlain = this.hooks === undefined && this.state === 'active';
    return isPlain && this.pool.free > 0 && this.outlet.isEmpty;
  }

  tracks(value: unknown): boolean {
    return this.plan.isClaim?.(value) === true;
  }

  /** Tells the time that is left, whenever a drain begins that this consumer is part of. */
  onDeadline(listener: (leftMs: number) => void): void {
    (this.deadlineListeners ??= []).push(listener);
    const deadlines = [this.supervisor?.deadline$, ...(this.outlet.downstream?.deadlines ?? [])];
    for (const deadline$ of deadlines) if (deadline$) this.onStop(deadline$.subscribe(listener));
  }

  joined(supervisor: Supervisor): void {
    for (const listener of this.deadlineListeners ?? []) {
      this.onStop(supervisor.deadline$.subscribe(listener));
    }
    this.outlet.join(supervisor);
  }

  /** Tells the later stages of a source whose answers the last of them is to wait for. */
  expect(source: AckSource): void {
    this.outlet.chained?.expect(source);
  }

  flush(): void {
    this.inside(() => this.picker?.flush?.());
  }

  step(isHome: boolean): boolean {
    if (this.hooks === undefined && this.outlet.isEmpty) {
      if (!this.mayStart) return this.state === 'retiring' && this.endIfIdle();
      if (isHome) return this.startNext();
    }
    // Whoever ran the loop may be a sender, in whose context no other item must run.
    return isHome ? this.work() : this.context.runInAsyncScope(this.work, this);
  }

  /** Starts the next item, if the picker has one. `mayStart` must hold. */
  startNext(): boolean {
    const { stage, picker } = this;
    if (!stage.mayWork()) return false;
    const entries = picker === undefined ? this.takeNext() : picker.pick();
    if (entries === undefined) return false;
    this.start(entries);
    return true;
  }

  /** Takes the buffer's next entry, if that may start. */
  takeNext(): Entry<T> | undefined {
    const { buffer } = this.stage;
    return this.admission === undefined || this.admits(buffer.next) ? buffer.take() : undefined;
  }

  admits(entry: Entry<T> | undefined, size = 1): boolean {
    return entry !== undefined && this.admission?.admits(entry, size) !== false;
  }

  /**
   * Moves the entries of a batch that have failed to a slot of their own, in the same attempt. That
   * takes a worker, be one free or not.
   *
   * @returns What starts its call.
   */
  split(slot: SlotView<T>, errors: EntryErrors<T>): () => void {
    const part = this.pool.take();
    (slot as Slot<T>).moveTo(part, [...errors.keys()]);
    const handler = this.prepare(part);
    part.resume(slot.attempt.number);
    part.failEach(errors);
    return () => part.isBusy && part.start(handler);
  }

  startAtHome(entry: Entry<T>): void {
    this.context.runInAsyncScope(this.start, this, entry);
  }

  /** Takes no more items, and completes once it has finished those that it has. */
  retire(): void {
    if (this.ownsStage) return this.stage.intake?.finish?.();
    if (this.state === 'active') this.inside(() => (this.state = 'retiring'));
  }

  /** The teardown of its subscription. */
  unsubscribe(): void {
    if (this.isStopped) return;
    this.quit(this.outlet.reasonToLeave);
    this.outlet.downstream?.addSuppressedError(this.stage.suppressed);
  }

  /** The stop is never the item's fault, so an error that it caused is not retried or given up on. */
  giveBackIfStopped(slot: Slot<T>, error: unknown): boolean {
    if (!this.stage.isStopError(error)) return false;
    // A store or a broker will simply deliver it again.
    const isKept = slot.isAnswered && slot.ack?.traits.isStrict;
    this.giveBack(slot, isKept ? new PlannedEnd('the stop made it fail', true, error) : error);
    const refusal = causesOf(error).find((cause) => cause instanceof QueueClosedError);
    if (refusal) {
      const message = `"${this.name}" gave an item back, since ${refusal.message}`;
      this.advise({ code: 'QUEUE_CLOSED', message });
    }
    return true;
  }

  giveBack(slot: SlotView<T>, reason: unknown): void {
    slot.abandon(reason);
    this.hooks?.gaveBack?.(reason);
  }

  fail(error: unknown): void {
    if (this.ownsStage) this.stage.recordError(error);
    this.quit(this.withSourceError(error));
  }

  /** Without a report to keep it in, a failed source's error travels with a handler's. */
  withSourceError(error: unknown): unknown {
    const { failure, supervisor } = this.stage;
    return failure && !supervisor ? withSuppressed(error, failure.error) : error;
  }

  windDown(): void {
    this.picker?.exhausted?.();
    if (this.state === 'active') this.state = 'retiring';
    this.endIfIdle();
  }

  detach(handBack: HandBack<T>): void {
    this.stop();
    for (const slot of this.slots) if (slot.isBusy) slot.interrupt(handBack);
  }

  end(failure: Failure | undefined): void {
    this.stop();
    const { stage, outlet } = this;
    const { ackSources } = stage.demand;
    const isLast = ackSources && stage.isSpent && !outlet.carriesOn;
    if (isLast && !failure) whenAllAnswered(ackSources, (own) => outlet.end(own));
    else outlet.end(failure);
  }

  /** Ties a policy's timer or subscription to this consumer's life. */
  onStop(teardown: Unsubscribable | (() => void)): void {
    (this.teardowns ??= new Subscription()).add(teardown);
    if (this.isStopped) this.teardowns.unsubscribe();
  }

  handBack(reason: unknown, gather: (handBack: HandBack<T>) => void): void {
    this.inside(() => {
      const handBack = this.stage.beginHandBack(reason);
      gather(handBack);
      handBack.close();
    });
  }

  makeSlot(): Slot<T> {
    return new Slot(this, this.hooks?.makeCall ?? plainCall);
  }

  lend(workers: number): void {
    this.pool.lend(workers);
  }

  vacated(): void {
    this.pool.vacate();
  }

  freed(slot: Slot<T>): void {
    this.picker?.release?.(slot);
    this.pool.giveBack(slot);
  }

  lingers(slot: Slot<T>): void {
    if (this.isStopped) this.awaitLingering([slot]);
  }

  mayWork(): boolean {
    if (this.stage.mayWork()) return true;
    this.stage.consumerSet.postpone(this);
    return false;
  }

  enter(): StageSubscriber | undefined {
    return this.stage.enter();
  }

  leave(outer: StageSubscriber | undefined, isHome = false): void {
    const { stage } = this;
    const home = isHome ? this : undefined;
    if (stage.consumerSet.only !== this) stage.consumerSet.wake(this);
    stage.leave(outer, home);
  }

  inside(work: () => void): void {
    const outer = this.enter();
    work();
    this.leave(outer);
  }

  after(delayMs: number, work: () => void): Unsubscribable {
    return this.stage.after(delayMs, () => this.inside(work));
  }

  report(callback: string, error: unknown): void {
    this.stage.report(callback, error);
  }

  advise(warning: Warning): void {
    this.stage.advise(warning);
  }

  private start(entries: Entry<T>): void {
    const { stage } = this;
    const slot = this.pool.take();
    slot.fill(entries, stage.budget.time);
    stage.start(entries, slot);
    if (this.hooks === undefined) return slot.start(this.handler);
    this.starter?.pass();
    slot.start(this.prepare(slot));
  }

  private prepare(slot: Slot<T>): Work {
    this.outlet.started(slot);
    return this.picker?.handlerFor?.(slot, this.handler) ?? this.handler;
  }

  private work(): boolean {
    if (!this.outlet.isEmpty && this.outlet.step()) return true;
    if (this.starter === undefined ? this.mayStart && this.startNext() : this.starter.step()) {
      return true;
    }
    this.hooks?.onIdle?.();
    return this.state === 'retiring' && this.endIfIdle();
  }

  private endIfIdle(): boolean {
    if (this.isIdle && !this.isStopped) this.end(this.stage.failure);
    return this.isStopped;
  }

  /** Ends this consumer early, and hands back the items that it had taken. */
  private quit(error: unknown): void {
    if (this.isStopped) return;
    if (this.ownsStage) return void this.stage.abort(error);
    this.inside(() => {
      this.handBack(error, (handBack) => this.detach(handBack));
      this.end({ error });
    });
  }

  /** Promises that timed out or were cancelled may still need a resource, so a drain waits for them. */
  private awaitLingering(lingering: Slot<T>[]): void {
    const { stage, supervisor } = this;
    if (!supervisor || stage.isEnded || lingering.length === 0) return;
    const report = (): void => supervisor.reportOpen(`${this.name}/handler`);
    this.inside(() => {
      const handBack = stage.beginHandBack(undefined);
      for (const slot of lingering) slot.whenFree(handBack.waitFor(() => report()));
      handBack.close(stage.isAborted ? supervisor.settleMs : supervisor.graceMs);
    });
  }

  private stop(): void {
    if (this.isStopped) return;
    this.state = 'stopped';
    this.stage.consumerSet.remove(this);
    this.outlet.stop();
    this.awaitLingering(this.pool.all.filter((slot) => slot.isLingering));
    if (this.teardowns) ask(this, 'teardown', () => this.teardowns?.unsubscribe());
  }
}
