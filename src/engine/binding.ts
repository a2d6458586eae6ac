import { DemandLine, turnFor, type Demand, type Turn } from './demand.js';
import { downstreamOf, relayAfter } from './relay.js';
import type { Trace, Tracer } from './tracer.js';

let emissions = 0;

/** Whether the code that runs now does so within a paced emission. Only an error's advice uses it. */
export function isInPacedEmission(): boolean {
  return emissions > 0;
}

/** One subscription's tie to the demand that paces it. */
export class Binding {
  /** Unset for a user's own `Demand`. */
  readonly line: DemandLine | undefined;
  private readonly tracer: Tracer | undefined;
  private readonly trace: Trace | undefined;
  private hasArrived = false;
  private turn: Turn | undefined = undefined;
  private leaveLine: (() => void) | undefined = undefined;

  constructor(
    readonly demand: Demand,
    source: string | undefined,
    isGuess: boolean,
  ) {
    this.line = demand instanceof DemandLine ? demand : undefined;
    this.tracer = this.line?.tracer;
    this.trace = this.tracer?.begin(source, isGuess);
  }

  /** Whether the demand is known to be that of the stage where the items go. */
  get isCertain(): boolean {
    const { trace } = this;
    return trace === undefined || trace.hasArrived || !trace.isGuess;
  }

  /** Under a demand that is only a guess, a result goes as a pushed item, while there is room for one. */
  get mayPush(): boolean {
    return !this.isCertain && !this.line?.room.isFullTwice;
  }

  /** Gets in line, with the same listener each time. */
  wait(listener: Turn['listener']): void {
    if (this.line) this.line.join((this.turn ??= turnFor(listener)));
    else this.leaveLine = this.demand.whenRoom(listener);
  }

  send<T>(value: T, to: { next(value: T): void }): void {
    emissions++;
    try {
      this.forward(value, to);
    } finally {
      emissions--;
    }
  }

  /** `send` for an item that may have been pushed. */
  forward<T>(value: T, to: { next(value: T): void }): void {
    const { tracer } = this;
    if (tracer === undefined || (this.hasArrived && !tracer.isActive)) to.next(value);
    else this.sendTraced(value, to);
  }

  complete(to: { complete(): void }): void {
    if (this.tracer) this.tracer.complete(to);
    else to.complete();
  }

  release(): void {
    if (this.turn) this.line?.leave(this.turn);
    if (this.trace) this.tracer?.end(this.trace);
    this.leaveLine?.();
  }

  private sendTraced<T>(value: T, to: { next(value: T): void }): void {
    const trace = this.trace as Trace;
    this.tracer?.send(trace, value, to);
    this.hasArrived = trace.hasArrived;
  }
}

/**
 * Finds the demand of a subscription: the `demand` option, where `null` means none; else that of the
 * first stage down the chain of subscribers; else the published one.
 *
 * @param source - Its name, for warnings.
 * @param doubts - Whether a demand that is only published counts as a guess.
 */
export function bind(
  subscriber: object,
  option: Demand | null | undefined,
  source: string | undefined,
  doubts = false,
): Binding | undefined {
  if (option !== undefined) return option === null ? undefined : new Binding(option, source, false);
  const relay = downstreamOf(subscriber);
  const demand = relay?.demand;
  return demand && new Binding(demand, source, doubts && !relayAfter(subscriber)?.isChained);
}
