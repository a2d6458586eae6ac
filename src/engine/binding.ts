import { chainFrom, type Chain, type ChainStart } from './chain.js';
import { DemandLine, Emission, NOTHING, turnFor, type Demand, type Turn } from './demand.js';
import { StageSubscriber, downstreamOf, stageSubscriberAfter } from './stage-subscriber.js';

/** One subscription's tie to the demand that paces it. */
export class Binding {
  /** Unset for a user's own `Demand`. */
  readonly line: DemandLine | undefined;
  /** The line, if an operator stands before its stage, and so emissions need following. */
  private readonly followed: DemandLine | undefined;
  private turn: Turn | undefined = undefined;
  private leaveLine: (() => void) | undefined = undefined;

  /**
   * @param isCertain - Whether the demand is known to be that of the stage where the items go. A
   * guess becomes certain once an item is seen to arrive there.
   */
  constructor(
    readonly demand: Demand,
    private readonly subscriber: object,
    public isCertain: boolean,
  ) {
    this.line = demand instanceof DemandLine ? demand : undefined;
    const isDirect = subscriber instanceof StageSubscriber && subscriber.ownDemand === demand;
    this.followed = isDirect ? undefined : this.line;
    this.line?.sources.add();
  }

  /** Under a demand that is only a guess, a result goes as a pushed item, while there is room for one. */
  get mayPush(): boolean {
    return !this.isCertain && !this.line?.room.isFullTwice;
  }

  /** Watches the stock operators on the way to the stage. */
  watch(start: ChainStart): Chain | undefined {
    return chainFrom(this.subscriber, start, this.isCertain ? this.line : undefined);
  }

  /** Gets in line, with the same listener each time. */
  wait(listener: Turn['listener']): void {
    if (this.line) this.line.join((this.turn ??= turnFor(listener)));
    else this.leaveLine = this.demand.whenRoom(listener);
  }

  /** @param isPaced - False for an item that is only passed on from a source that pushes. */
  send<T>(value: T, to: { next(value: T): void }, isPaced = true): void {
    if (this.followed === undefined) to.next(value);
    else this.emit(new Emission(value, isPaced), to);
  }

  /** Sends an item that the stage must admit, though it is full. */
  force<T>(value: T, to: { next(value: T): void }): void {
    if (this.line) this.line.emit(new Emission(value, true), to);
    else to.next(value);
  }

  /** What an operator gives out in answer, such as a partial batch, counts as paced. */
  complete(to: { complete(): void }): void {
    if (this.followed === undefined) to.complete();
    else this.emit(new Emission(NOTHING, true), { next: () => to.complete() });
  }

  release(): void {
    if (this.turn) this.line?.leave(this.turn);
    this.line?.sources.remove(this.line.room.counts?.accepted ?? 0);
    this.leaveLine?.();
  }

  private emit(emission: Emission, to: { next(value: never): void }): void {
    this.followed?.emit(emission, to);
    this.isCertain ||= emission.hasArrived;
  }
}

/**
 * Finds the demand of a subscription: the `demand` option, where `null` means none; else that of the
 * first stage down the chain of subscribers; else the published one.
 *
 * @param doubts - Whether a demand that is only published counts as a guess.
 */
export function bind(
  subscriber: object,
  option: Demand | null | undefined,
  doubts = false,
): Binding | undefined {
  if (option !== undefined) return option ? new Binding(option, subscriber, true) : undefined;
  const demand = downstreamOf(subscriber)?.demand;
  return (
    demand &&
    new Binding(demand, subscriber, !doubts || !!stageSubscriberAfter(subscriber)?.isChained)
  );
}
