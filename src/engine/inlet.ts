import type { Observable, Unsubscribable } from 'rxjs';
import { DrainTimeoutError, ItemTooLargeError, QueueFullError } from '../support/errors.js';
import { ungated } from '../support/warning.js';
import { isInPacedEmission } from './binding.js';
import type { DemandLine } from './demand.js';
import type { Entry } from './entry.js';
import { displace, tellDropped } from './overflow.js';
import { Relay, publishing, type Failure, type Sink } from './relay.js';
import type { Stage } from './stage.js';

/** Each stage in a chain takes some of the call stack, whose overflow RxJS would swallow. */
const MAX_CHAIN = 256;

/** One subscription to a source, under a stage's demand. It moves the source's items into the stage. */
export class Inlet<T> implements Sink<T>, Unsubscribable {
  readonly demand: DemandLine;
  private readonly relay: Relay<T>;

  /**
   * @param ended - The source has ended, or was stopped because an item had to be refused.
   * @param subscriber - Where the stage's results go, if they belong to this subscription.
   */
  constructor(
    private readonly stage: Stage<T>,
    private readonly ended: (failure?: Failure) => void,
    subscriber?: object,
  ) {
    this.demand = stage.demand;
    this.relay = new Relay(this, subscriber);
  }

  get deadline$(): Observable<number> | undefined {
    return this.stage.supervisor?.deadline$;
  }

  subscribe(source: Observable<T>): void {
    const { relay } = this;
    if (relay.closed) return;
    if (relay.depth <= MAX_CHAIN) return publishing(relay, () => relay.observe(source));
    relay.error(new RangeError(`Over ${MAX_CHAIN} stages in one chain. Join some of them.`));
  }

  next(item: T): void {
    const { stage, demand } = this;
    if (stage.takesPlain && !demand.tracer.isActive) return stage.push(item);
    this.inspect(item);
  }

  end(failure?: Failure): void {
    this.unsubscribe();
    this.ended(failure);
  }

  finish(): void {
    this.relay.complete();
  }

  stop(reason: unknown): Failure | undefined {
    const { stage, relay } = this;
    // A paced source speaks for itself, and an earlier stage ends when it has drained.
    const isOpen = !relay.closed && !this.demand.tracer.hasPaced;
    if (reason instanceof DrainTimeoutError && isOpen && !relay.isInHandler) {
      stage.advise(ungated('The source', stage.name));
    }
    return relay.stop(reason);
  }

  unsubscribe(): void {
    this.relay.unsubscribe();
  }

  report(callback: string, error: unknown): void {
    this.stage.report(callback, error);
  }

  private inspect(item: T): void {
    const { stage, demand } = this;
    let entry;
    try {
      entry = stage.measure(item);
    } catch (error) {
      return this.refuse(item, error instanceof ItemTooLargeError && !this.isStrict, error);
    }
    if (demand.tracer.isActive) demand.tracer.arrived(item);
    if (stage.isFull || stage.isClosed) return this.squeeze(entry);
    stage.accept(entry);
    stage.handOff();
  }

  private get isStrict(): boolean {
    return (this.stage.plan.overflow ?? 'error') === 'error';
  }

  /** Starts what can start, to make room. A paced source must not take that room and overtake. */
  private squeeze(entry: Entry<T>): void {
    const { stage } = this;
    const isShared = this.demand.tracer.isSharing(stage.oldest?.index);
    if (isShared) stage.stopServing();
    stage.handOff();
    this.fit(entry, isShared);
    if (isShared) stage.resumeServing();
  }

  /** A paced source keeps the buffer full, so what is pushed beside it gets a second bound. */
  private fit(entry: Entry<T>, isShared: boolean): void {
    const { stage } = this;
    const { item } = entry;
    if (!stage.isClosed) {
      const isFull = isShared && !this.demand.isServing ? stage.isFullTwice : stage.isFull;
      if (!isFull || stage.replaces(entry)) {
        stage.accept(entry);
        return stage.handOff();
      }
      if (displace(stage, entry)) return;
    }
    if (!this.isStrict) return this.refuse(item, true);
    this.refuse(item, false, new QueueFullError(stage.name, item, adviceFor(isShared)));
  }

  private refuse(item: T, goesOn: boolean, error?: unknown): void {
    if (!goesOn) this.relay.stop(error);
    this.stage.refuse();
    tellDropped(this.stage, item);
    if (!goesOn) this.ended({ error });
  }
}

function adviceFor(hasPacedSource: boolean): string {
  if (hasPacedSource) {
    return 'Its source is paced, but an operator in between multiplies or delays items, or another source pushes. Make that operator a stage (for expand, use a generator), or raise capacity.';
  }
  return isInPacedEmission()
    ? 'Its source is paced by another stage. Replace share or connect with broadcast, and groupBy with key.'
    : 'Pace the source with pull(), raise capacity, or set overflow.';
}
