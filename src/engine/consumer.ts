import type { Observer } from 'rxjs';
import { Attempt } from './context.js';
import { bindDemand } from './demand.js';
import { overtaking } from '../support/errors.js';
import { HandBack } from './hand-back.js';
import { interrupt } from './interrupt.js';
import type { Entry } from './ledger.js';
import type { ConsumeOptions } from './options.js';
import { Outlet } from './outlet.js';
import { InOrder } from '../policies/ordered.js';
import { RateLimit } from '../policies/rate.js';
import { Recovery } from '../policies/recovery.js';
import { Slot, type Work } from './slot.js';
import { Slots } from './slots.js';
import type { Stage } from './stage.js';
import { unsubscriptionReason } from './unsubscription.js';

/** Chooses what a consumer works on next, where that is not simply the next item. */
export interface Picker<T> {
  /** Takes entries out of the backlog, chained by `next`, if any are ready. */
  pick(): Entry<T> | undefined;
  /** The handler's argument, where that is not the item. */
  input?(entries: Entry<T>): unknown;
  /** The work on the entry with this index is over, a pending promise included. */
  release?(index: number): void;
  stop?(): void;
}

/** How one consumer is set up, beside the user's options. */
export interface ConsumerPlan<T> {
  handler?: Work;
  options: ConsumeOptions<T>;
  picker?: (stage: Stage<T>) => Picker<T>;
  /** It is the stage's only consumer ever, so its end is the stage's. */
  ownsStage?: boolean;
}

/** Takes items from a stage into slots, runs a handler on them, and emits the results. */
export class Consumer<T> {
  readonly slots: Slots<T>;
  readonly outlet: Outlet<T>;
  readonly picker: Picker<T> | undefined;
  readonly order: InOrder<T> | undefined;
  readonly recovery: Recovery<T> | undefined;
  /** A call of the handler takes a batch, or is timed. */
  readonly shapesCalls: boolean;
  private readonly rate: RateLimit | undefined;
  private detached = false;

  constructor(
    readonly stage: Stage<T>,
    protected readonly observer: Observer<unknown>,
    private readonly plan: ConsumerPlan<T>,
  ) {
    const { concurrency = 1, ordered, rate, retry, timeoutMs, deadLetter } = plan.options;
    const recovers = retry ?? timeoutMs ?? deadLetter;
    this.slots = new Slots(concurrency, () => new Slot(this, plan.handler));
    this.outlet = new Outlet(this, bindDemand(plan.options.demand), ordered);
    this.picker = plan.picker?.(stage);
    if (this.picker) stage.ledger.isShared = true;
    this.order = ordered ? new InOrder(this) : undefined;
    this.rate = rate && new RateLimit(rate, stage);
    this.recovery = recovers ? new Recovery(this, plan.options, this.rate) : undefined;
    this.shapesCalls = timeoutMs !== undefined || this.picker?.input !== undefined;
    stage.consumers = [...stage.consumers, this];
  }

  get isIdle(): boolean {
    return this.slots.busy === 0;
  }

  /** A quick look, which spares the loop most of the calls of `step` that would do nothing. */
  get isBlocked(): boolean {
    return this.slots.free === 0 && !this.outlet.mayHaveWork;
  }

  /** Passes one result on, or starts one item. Only the stage's loop calls it. */
  step(): boolean {
    if (this.outlet.step()) return true;
    const { stage, slots, picker, rate } = this;
    const { ledger } = stage;
    if (slots.free === 0 || ledger.counts.queued === 0 || stage.holds > 0) return false;
    if (this.detached || !this.wantsItem() || rate?.isSpent() || !stage.mayWork()) return false;
    const entry = picker === undefined ? stage.backlog.take() : picker.pick();
    if (entry === undefined) return false;

    const slot = slots.take();
    slot.entries = entry;
    slot.startedAt = stage.pacer.time;
    if (slot.current.isBlank) slot.current.index = entry.index;
    else slot.current = new Attempt(1, entry.index);
    rate?.spend();
    this.order?.add(slot);
    stage.handingOff = false;
    if (entry.next === undefined) ledger.start(entry);
    else ledger.startBatch(entry);
    this.begin(slot);
    return true;
  }

  emit(_slot: Slot<T>, value: unknown): void {
    this.send(this.observer, value);
  }

  /** Completes a slot's items, and then emits its last result. */
  finishWith(slot: Slot<T>, value: unknown): void {
    this.vacate(slot);
    this.send(this.observer, value);
  }

  finish(slot: Slot<T>): void {
    this.vacate(slot);
  }

  /** The slot's items have failed with `error`, and the stream fails with `streamError`. */
  fail(slot: Slot<T>, error: unknown, streamError: unknown): void {
    slot.failure = { error };
    if (this.plan.ownsStage) this.stage.errors.push(streamError);
    this.leave(this.withSourceError(streamError));
  }

  /** The teardown of its subscription. */
  unsubscribe(): void {
    if (!this.detached) this.leave(unsubscriptionReason());
  }

  /** Ends this consumer early, and hands back the items that it had taken. */
  leave(error: unknown): void {
    if (this.detached) return;
    if (this.plan.ownsStage) return void this.stage.abort(error);
    const outer = this.stage.enter();
    const handBack = new HandBack(this.stage);
    this.detach(error, handBack);
    handBack.close();
    this.end({ error });
    this.stage.leave(outer);
  }

  detach(reason: unknown, handBack: HandBack<T>): void {
    this.stop();
    for (const slot of this.slots.toArray()) if (slot.isBusy) this.abandon(slot, reason, handBack);
  }

  end(failure: { error: unknown } | undefined): void {
    this.stop();
    this.tellEnd(this.observer, failure);
  }

  // These two spell out `Stage.guard`, whose closure would be made for every item.
  protected send(observer: Observer<unknown> | undefined, value: unknown): void {
    try {
      observer?.next(value);
    } catch (error) {
      this.stage.report('teardown', error);
    }
  }

  protected tellEnd(observer: Observer<unknown> | undefined, failure?: { error: unknown }): void {
    try {
      if (failure) observer?.error(failure.error);
      else observer?.complete();
    } catch (error) {
      this.stage.report('teardown', error);
    }
  }

  protected withSourceError(error: unknown): unknown {
    const { failure, supervisor } = this.stage;
    return failure && !supervisor ? overtaking(error, failure.error) : error;
  }

  protected wantsItem(): boolean {
    return true;
  }

  protected begin(slot: Slot<T>): void {
    slot.attempt();
  }

  protected abandon(slot: Slot<T>, reason: unknown, handBack: HandBack<T>): void {
    this.slots.vacate(slot);
    this.order?.remove(slot);
    slot.afterCall = undefined;
    interrupt(slot, reason, handBack, this.outlet.demand !== undefined);
    this.discard(slot);
  }

  protected vacate(slot: Slot<T>): void {
    this.slots.vacate(slot);
    this.order?.remove(slot);
    slot.complete();
    if (slot.failure !== undefined) return this.discard(slot);
    this.picker?.release?.(slot.current.index);
    this.slots.reuse(slot);
  }

  /** A slot that failed or was interrupted keeps its place, and its key, while a promise is pending. */
  private discard(slot: Slot<T>): void {
    if (slot.call.pending) slot.afterCall = () => this.discard(slot);
    else {
      this.picker?.release?.(slot.current.index);
      this.slots.discard(slot);
    }
  }

  private stop(): void {
    if (this.detached) return;
    this.detached = true;
    this.stage.consumers = this.stage.consumers.filter((other) => other !== this);
    this.outlet.stop();
    this.rate?.stop();
    this.picker?.stop?.();
    this.recovery?.stop();
  }
}
