/*
 * The library's own subscriber, and the way in which a source finds the nearest one downstream.
 *
 * Items, demand and the reason for a stop all belong to one subscription, but RxJS carries only the
 * items. So a source looks up the stage subscriber that it leads to, and reads the rest there.
 */
import { Subscription, type Observable, type Observer } from 'rxjs';
import { DrainAbortedError, PlannedEnd, isDrainError, type Failure } from '../support/errors.js';
import { guard, reportUnhandled } from '../support/user-code.js';
import type { AckSource } from './ack-source.js';
import type { DemandLine } from './demand.js';
import type { StockOperator } from './stock-operator.js';
import type { Supervisor } from './supervisor.js';
import { nextLink, type Link } from './rxjs-internals.js';

/** What follows a stage. An acknowledger from within its handler does not get there. */
export interface LaterStages {
  readonly feedsStage: boolean;
  holders(): StockOperator[];
}

/** Takes a stage subscriber's items. */
export interface Sink<T> {
  next(value: T): void;
  /** The source has ended. The sink then stops the stage subscriber, at a moment of its choosing. */
  end(failure?: Failure): void;
  /** A teardown threw. */
  report(callback: string, error: unknown): void;
  /** Without one, the demand is that of the next stage subscriber. */
  readonly demand?: DemandLine | undefined;
  /** The name of its stage, if that has an `onCheckpoint`. */
  readonly checkpointed?: string | undefined;
  /** Its source is what a handler returned. */
  readonly isHandler?: boolean;
  readonly onward?: LaterStages;
  /** Emits the time that is left, when a drain begins to race a deadline. */
  readonly deadline$?: Observable<number>;
  /** Without one, the supervisor is that of the next stage subscriber. */
  readonly supervisor?: Supervisor | undefined;
  /** Offers a supervisor that was found upstream. */
  join?(supervisor: Supervisor): void;
  /** Tells of a source upstream whose items want an answer. */
  expect?(source: AckSource): void;
  /** An item is acknowledged when it gets here. */
  readonly settles?: boolean;
  /** The name of the task that it is. */
  readonly taskName?: string;
}

/** RxJS takes an observer that is also a `Subscription` as the subscriber itself. */
export class StageSubscriber<T = unknown> extends Subscription implements Observer<T> {
  /** How many stage subscribers lie downstream, itself included. */
  readonly depth: number;
  /** The error with which its source has ended. */
  failure: Failure | undefined = undefined;
  private readonly chained: StageSubscriber | undefined;
  private readonly downstream: StageSubscriber | undefined;
  private isOpen = true;
  private hasFinished = false;
  private stopping: { reason: unknown; suppressed?: Failure } | undefined = undefined;

  /** @param subscriber - Where the sink passes things on to. */
  constructor(
    private readonly sink: Sink<T>,
    readonly subscriber?: object,
  ) {
    super();
    this.chained = subscriber && stageSubscriberAfter(subscriber);
    this.downstream = subscriber && (this.chained ?? published);
    this.depth = (this.downstream?.depth ?? 0) + 1;
  }

  /** Whether its demand was found without the help of the published stage subscriber. */
  get isChained(): boolean {
    return this.ownDemand !== undefined || this.chained?.isChained === true;
  }

  get demand(): DemandLine | undefined {
    return this.ownDemand ?? this.downstream?.demand;
  }

  /** What outlives a handler's subscription, as `shield` does, must not bind to its next item. */
  get ownDemand(): DemandLine | undefined {
    return this.closed && this.sink.isHandler ? undefined : this.sink.demand;
  }

  /** Whether its source is part of one item's work, which a drain must finish and not gate. */
  get isInHandler(): boolean {
    return this.sink.isHandler ?? this.downstream?.isInHandler ?? false;
  }

  /** A handler's pipeline is part of its item's work, so the search stops there. */
  get supervisor(): Supervisor | undefined {
    return this.sink.isHandler ? undefined : (this.sink.supervisor ?? this.downstream?.supervisor);
  }

  get settles(): boolean {
    return this.sink.settles === true;
  }

  /** The demand of the stage that is to carry an item's acknowledger on. */
  get nextStage(): DemandLine | undefined {
    if (this.settles || this.sink.isHandler) return undefined;
    return this.sink.demand ?? this.downstream?.nextStage;
  }

  /** Is set if its items become the results of a handler, with no stage on the way. */
  get onward(): LaterStages | undefined {
    if (this.settles || this.sink.isHandler || this.sink.demand) return this.sink.onward;
    return this.chained?.onward;
  }

  /** The name of the next stage with an `onCheckpoint`, unless an `acknowledge` comes first. */
  get checkpointed(): string | undefined {
    return this.settles ? undefined : (this.sink.checkpointed ?? this.chained?.checkpointed);
  }

  get taskName(): string | undefined {
    return this.sink.taskName ?? this.downstream?.taskName;
  }

  /** Whether it only passes items on, as `drainTimeout` does. */
  get isTransparent(): boolean {
    return !('demand' in this.sink) && this.subscriber !== undefined;
  }

  get deadlines(): Observable<number>[] {
    const further = this.downstream?.deadlines ?? [];
    return this.sink.deadline$ ? [this.sink.deadline$, ...further] : further;
  }

  /** Why the subscription is being ended right now, if that is this library's doing. */
  get reason(): Error | undefined {
    if (!this.stopping) return this.downstream?.reason ?? failedLater(this.failure);
    const { reason } = this.stopping;
    return isDrainError(reason) ? reason : new DrainAbortedError('a later stage failed', reason);
  }

  /** Whether a later stage's `until` is why the subscription ends. */
  get isFinished(): boolean {
    return this.hasFinished || this.chained?.isFinished === true;
  }

  /** Completes, though the source has not. */
  finish(): void {
    this.hasFinished = true;
    this.complete();
  }

  /** Lets the stages from here on that have no supervisor join this one. */
  join(supervisor: Supervisor): void {
    this.sink.join?.(supervisor);
    this.chained?.join(supervisor);
  }

  expect(source: AckSource): void {
    this.sink.expect?.(source);
    if (!this.settles) this.chained?.expect(source);
  }

  /** Subscribes. A synchronous source can be stopped before this returns. */
  observe(source: Observable<T>): void {
    try {
      source.subscribe(this);
    } catch (error) {
      if (this.isOpen && !this.closed) this.error(error);
      else this.sink.report('teardown', error);
    }
  }

  next(value: T): void {
    if (this.isOpen) this.sink.next(value);
  }

  error(error: unknown): void {
    this.end({ error });
  }

  complete(): void {
    this.end();
  }

  override unsubscribe(): void {
    this.isOpen = false;
    try {
      super.unsubscribe();
    } catch (error) {
      this.sink.report('teardown', error);
    }
  }

  /** Unsubscribes for a reason. @returns The error of a source that a stage was still draining. */
  stop(reason: unknown): Failure | undefined {
    if (this.closed) return undefined;
    const stopping: typeof this.stopping = (this.stopping = { reason });
    this.unsubscribe();
    this.stopping = undefined;
    return stopping.suppressed;
  }

  /** A stage that is being unsubscribed leaves the error that it had yet to pass on. */
  addSuppressedError(failure: Failure | undefined): void {
    if (this.stopping) this.stopping.suppressed ??= failure;
    else this.downstream?.addSuppressedError(failure);
  }

  private end(failure?: Failure): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.failure = failure;
    this.sink.end(failure);
  }
}

/** A sink for an operator that only passes things on. */
export function passingOn<T>(subscriber: Observer<T>): Sink<T> {
  return {
    next: (value) => subscriber.next(value),
    end: (failure) => guard(() => tellEnd(subscriber, failure)),
    report: (_callback, error) => reportUnhandled(error),
  };
}

export function tellEnd(
  observer: Omit<Observer<never>, 'next'>,
  failure: Failure | undefined,
): void {
  if (failure) observer.error(failure.error);
  else observer.complete();
}

function failedLater(failure: Failure | undefined): Error | undefined {
  return failure && new DrainAbortedError('a later operator failed', failure.error);
}

/**
 * @param failure - That of an operator before `downstream`.
 * @param hasHadEnough - The subscriber is leaving on a result, as `take` does.
 */
export function reasonToLeave(
  downstream: StageSubscriber | undefined,
  failure?: Failure,
  hasHadEnough = false,
): Error {
  const why = 'its subscriber left';
  const reason = failedLater(failure) ?? downstream?.reason;
  const isPlanned = hasHadEnough && !downstream?.isFinished;
  return reason ?? (isPlanned ? new PlannedEnd(why, false) : new DrainAbortedError(why));
}

/** The stage subscriber that a subscriber's items lead to. */
export function stageSubscriberAfter(subscriber: object): StageSubscriber | undefined {
  let link: object | undefined = subscriber;
  while (link && !(link instanceof StageSubscriber)) link = nextLink(link);
  return link as StageSubscriber | undefined;
}

/** Where a link's items go next, unless a stage, a handler or a subscriber takes them there. */
export function linkAfter(link: object): Link | undefined {
  if (!(link instanceof StageSubscriber)) return nextLink(link);
  return link.isTransparent ? (link.subscriber as Link) : undefined;
}

/** The stage subscriber that is subscribing right now. It serves where `share` or the like breaks the chain. */
let published: StageSubscriber | undefined;

/** Publishes a stage subscriber, or hides the current one, and returns what to restore afterwards. */
export function publish(stageSubscriber: StageSubscriber | undefined): StageSubscriber | undefined {
  const outer = published;
  if (outer !== stageSubscriber) published = stageSubscriber;
  return outer;
}

/** Runs `work` while `stageSubscriber`, or none, is published. */
export function publishing<R>(stageSubscriber: StageSubscriber | undefined, work: () => R): R {
  const outer = publish(stageSubscriber);
  try {
    return work();
  } finally {
    publish(outer);
  }
}

export function downstreamOf(subscriber: object): StageSubscriber | undefined {
  return stageSubscriberAfter(subscriber) ?? published;
}
