import type { Observable, Unsubscribable } from 'rxjs';
import {
  DrainTimeoutError,
  ItemTooLargeError,
  QueueClosedError,
  QueueFullError,
  type Failure,
} from '../support/errors.js';
import { ungated } from '../support/warning.js';
import type { AckSource } from './ack-source.js';
import { NOTHING, isInPacedEmission, type DemandLine, type Emission } from './demand.js';
import type { Entry } from './entry.js';
import { displace, tellDropped } from './overflow.js';
import { StageSubscriber, publishing, type Sink } from './stage-subscriber.js';
import type { Stage } from './stage.js';
import type { Supervisor } from './supervisor.js';

/** Each stage in a chain takes some of the call stack, whose overflow RxJS would swallow. */
const MAX_CHAIN = 256;
/** How far past its capacity a stage is filled by what one paced item turns into. */
const MAX_EXPANSION = 100_000;

/** One subscription to a source, under a stage's demand. It moves the source's items into the stage. */
export class Inlet<T> implements Sink<T>, Unsubscribable {
  readonly demand: DemandLine;
  private readonly stageSubscriber: StageSubscriber<T>;

  /**
   * @param ended - The source has ended, or was stopped because an item had to be refused.
   * @param subscriber - Where the stage's results go, if they belong to this subscription.
   * @param own - The supervisor of this subscription, if it may be another than the stage's.
   */
  constructor(
    private readonly stage: Stage<T>,
    private readonly ended: (failure?: Failure) => void,
    subscriber?: object,
    private readonly own?: Supervisor,
  ) {
    this.demand = stage.demand;
    this.stageSubscriber = new StageSubscriber(this, subscriber);
  }

  get deadline$(): Observable<number> | undefined {
    return this.stage.supervisor?.deadline$;
  }

  get supervisor(): Supervisor | undefined {
    return this.own ?? this.stage.supervisor;
  }

  get checkpointed(): string | undefined {
    const { stage } = this;
    return stage.intake === this && stage.onAccept ? stage.name : undefined;
  }

  /** A queue outlives what feeds it, so that gives it no supervisor. */
  join(supervisor: Supervisor): void {
    if (this.stage.intake === this) this.stage.join(supervisor);
  }

  expect(source: AckSource): void {
    this.demand.expect(source);
    // A queue's later stages are not on the chain of what feeds it.
    if (this.stage.intake !== this) for (const each of this.stage.consumers) each.expect(source);
  }

  subscribe(source: Observable<T>): void {
    const { stageSubscriber } = this;
    if (stageSubscriber.closed) return;
    if (stageSubscriber.depth <= MAX_CHAIN)
      return publishing(stageSubscriber, () => stageSubscriber.observe(source));
    stageSubscriber.error(
      new RangeError(`Over ${MAX_CHAIN} stages in one chain. Join some of them.`),
    );
  }

  next(item: T): void {
    if (this.demand.emission === undefined) this.take(item);
    else this.demand.arrive(item, this);
  }

  end(failure?: Failure): void {
    this.stage.fitPending();
    const { emission, rejected } = this.demand;
    if (failure && rejected && rejected.error === failure.error) this.keep(rejected, failure.error);
    else if (failure && emission) this.keep(emission, failure.error);
    this.unsubscribe();
    this.ended(failure);
  }

  finish(): void {
    this.stageSubscriber.finish();
  }

  stop(reason: unknown): Failure | undefined {
    const { stage, stageSubscriber } = this;
    // A paced source speaks for itself, and an earlier stage ends when it has drained.
    const isOpen = !stageSubscriber.closed && !this.demand.sources.hasAny;
    if (reason instanceof DrainTimeoutError && isOpen && !stageSubscriber.isInHandler) {
      stage.advise(ungated('The source', stage.name));
    }
    // An operator on the way has caused the stop, and what it passes on will find nobody.
    const { emission } = this.demand;
    if (emission && !emission.hasArrived && !stageSubscriber.closed) this.keep(emission, reason);
    return stageSubscriber.stop(reason);
  }

  unsubscribe(): void {
    this.stageSubscriber.unsubscribe();
  }

  report(callback: string, error: unknown): void {
    this.stage.report(callback, error);
  }

  /** Hands back a value that was on its way through the operators when an error or a stop ended them. */
  private keep(sent: { value: unknown }, error: unknown): void {
    const { value } = sent;
    // Each feed of a queue has an inlet, and only one may keep it.
    sent.value = NOTHING;
    if (value === NOTHING || this.demand.isJob?.(value)) return;
    this.stage.leftovers.keepRejected(value, error);
  }

  take(item: T, emission?: Emission): void {
    const { stage } = this;
    let entry;
    try {
      if (this.demand.isJob?.(item)) throw jobSent(stage.name);
      entry = stage.measure(item);
    } catch (error) {
      return this.refuseInvalid(item, emission, error);
    }
    if (emission !== undefined) entry.ack = emission.ack;
    if (stage.isClosed || (stage.isFull && !this.mayExpand(emission)))
      return this.squeeze(entry, emission);
    stage.accept(entry, true);
  }

  /** The item is a job, is too large, or has made an option's function throw. */
  private refuseInvalid(item: T, emission: Emission | undefined, error: unknown): void {
    this.stage.fitPending();
    const goesOn = error instanceof ItemTooLargeError && !this.isStrict;
    if (!goesOn) emission?.ack?.note('failed', error);
    this.refuse(item, goesOn, error);
  }

  /** A pushed item that has got in partly may go on too, or it would be lost in part. */
  private mayExpand(emission: Emission | undefined): boolean {
    const { counts, capacity } = this.stage;
    const isWhole = emission?.isPaced || (emission?.hasArrived && this.isStrict);
    return isWhole === true && counts.queued < capacity + MAX_EXPANSION;
  }

  private get isStrict(): boolean {
    return (this.stage.plan.overflow ?? 'error') === 'error';
  }

  private squeeze(entry: Entry<T>, emission: Emission | undefined): void {
    const { stage } = this;
    const isShared = this.demand.sources.isSharing(stage.oldest?.index);
    stage.makeRoom(() => this.fit(entry, isShared, emission));
  }

  /** A paced source keeps the buffer full, so what is pushed beside it gets a second bound. */
  private fit(entry: Entry<T>, isShared: boolean, emission: Emission | undefined): void {
    const { stage } = this;
    const { item } = entry;
    if (!stage.isClosed) {
      const isFull = isShared && !this.demand.isServing ? stage.isFullTwice : stage.isFull;
      if (!isFull || stage.replaces(entry)) return stage.accept(entry, true);
      if (displace(stage, entry)) return;
    }
    if (stage.isClosed) entry.ack?.note('abandoned', new QueueClosedError(stage.name, item));
    if (!this.isStrict) return this.refuse(item, true);
    const advice = emission?.hasArrived ? TOO_MANY : adviceFor(isShared);
    const error = new QueueFullError(stage.name, item, advice);
    entry.ack?.note('abandoned', error);
    this.refuse(item, false, error);
  }

  private refuse(item: T, goesOn: boolean, error?: unknown): void {
    if (!goesOn) this.stageSubscriber.stop(error);
    this.stage.refuse(item);
    tellDropped(this.stage, item);
    if (!goesOn) this.ended({ error });
  }
}

const TOO_MANY = `One item has turned into over ${MAX_EXPANSION} on its way. Return them from a stage's handler (for expand, use a generator).`;

function jobSent(stage: string): Error {
  return new TypeError(
    `"${stage}" was sent a job of boundedBuffer, whose results would wait for room behind it. Run the job first, or send job.value.`,
  );
}

function adviceFor(hasPacedSource: boolean): string {
  if (hasPacedSource) {
    return 'Its source is paced, but an operator in between delays items, or another source pushes. Make that operator a stage, or raise capacity.';
  }
  return isInPacedEmission()
    ? 'Its source is paced by another stage. Replace share or connect with broadcast, and groupBy with key.'
    : 'Pace the source with pull(), raise capacity, or set overflow.';
}
