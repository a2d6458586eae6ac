/*
 * Sends values that have an acknowledger down one chain, and finds out what became of each.
 *
 * A value that reaches the next stage within its own emission carries the acknowledger on. One that
 * does not was filtered, and is done, unless an operator holds it or the chain has ended on it.
 */
import { UntrackedItemError, isDrainError } from '../support/errors.js';
import type { Acknowledger } from './acknowledger.js';
import type { Chain } from './chain.js';
import { Emission, type DemandLine } from './demand.js';
import { LinkField, intercept, isStopped, type Link } from './rxjs-internals.js';
import {
  StageSubscriber,
  reasonToLeave,
  stageSubscriberAfter,
  type LaterStages,
} from './stage-subscriber.js';
import type { StockOperator } from './stock-operator.js';

const arrivals = new LinkField<{ count: number }>();

function arrivalsAt(link: Link): { count: number } {
  const known = arrivals.get(link);
  if (known) return known;
  const counter = arrivals.set(link, { count: 0 });
  intercept(link, 'next', (next) => (value) => {
    counter.count++;
    next(value);
  });
  return counter;
}

/** The stage that carries on the acknowledgers of what a subscriber is sent. */
export function carryingStage(subscriber: object): DemandLine | undefined {
  const stageSubscriber = stageSubscriberAfter(subscriber);
  return stageSubscriber?.isChained ? stageSubscriber.nextStage : undefined;
}

export class Carrier {
  /** Without one, an item is done when it reaches the subscriber, or `acknowledge`. */
  readonly line: DemandLine | undefined;
  /** The stage that follows a break in the chain. */
  private readonly hidden: DemandLine | undefined;
  private readonly onward: LaterStages | undefined;
  private readonly links: Link[];
  private operators: StockOperator[] | undefined = undefined;
  private reached: { count: number } | undefined = undefined;
  /** Why the library has ended the chain, if it has. */
  private reason: Error | undefined = undefined;

  constructor(
    private readonly name: string,
    private readonly head: Link,
    downstream: StageSubscriber | undefined,
    private readonly chain: Chain | undefined,
  ) {
    const links = chain?.links ?? [head];
    const settling = links.findIndex((link) => link instanceof StageSubscriber && link.settles);
    this.links = settling < 0 ? links : links.slice(0, settling + 1);
    this.line = carryingStage(head);
    this.hidden = this.line ? undefined : downstream?.nextStage;
    this.onward = stageSubscriberAfter(head)?.onward;
  }

  /**
   * The caller holds a count of `ack` throughout.
   *
   * @returns The error with which the stream must fail, if the item cannot be followed.
   */
  send(
    value: unknown,
    to: { next(value: unknown): void },
    ack: Acknowledger,
    isPaced: boolean,
  ): Error | undefined {
    const { line, hidden, onward, chain } = this;
    const { isStrict } = ack.traits;
    if (hidden && isStrict) {
      const why = `share or an operator of your own hides "${hidden.room.name}"`;
      return this.refuse(ack, why, 'Use broadcast in place of share');
    }
    if (onward?.feedsStage && isStrict) {
      const why = "it comes from within a stage's handler, and another stage follows that";
      return this.refuse(ack, why, 'Join such sources with the stock merge or mergeMap');
    }
    if (!line && (!isStrict || (!chain && !onward))) return void to.next(value);
    const operators = (this.operators ??= this.watch());
    const held = sum(operators, 'taken');
    const windows = sum(operators, 'windows');
    const reached = this.reached?.count;
    const emission = new Emission(value, isPaced, ack);
    if (line) line.emit(emission, to);
    else to.next(value);
    const hasArrived = line ? emission.hasArrived : this.reached?.count !== reached;
    const isHeld =
      sum(operators, 'taken') > held ||
      (sum(operators, 'windows') > windows && !(line && hasArrived));
    if (this.head.closed || isStopped(this.head)) this.ended(ack, hasArrived && !isHeld);
    else if (isHeld && isStrict) return this.refuse(ack, 'a stock operator holds it', ADVICE);
    else if (line && !hasArrived && !isHeld) ack.filtered();
    return undefined;
  }

  private watch(): StockOperator[] {
    const { chain, links, line } = this;
    if (!line) this.reached = arrivalsAt(links.at(-1) as Link);
    // `end.reason` is set only during the teardown, so it is saved then.
    this.head.add(() => (this.reason = this.end?.reason));
    return [...(chain?.holders(!line, links) ?? []), ...(this.onward?.holders() ?? [])];
  }

  /** The stage, task or `acknowledge` at which its links end. */
  private get end(): StageSubscriber | undefined {
    const last = this.links.at(-1);
    return last instanceof StageSubscriber ? last : undefined;
  }

  private ended(ack: Acknowledger, hasArrived: boolean): void {
    const { end, chain } = this;
    // An item has not failed by what happens after it has passed `acknowledge`.
    const failure = hasArrived && end?.settles ? end.failure : (chain?.failure ?? end?.failure);
    // A stop is never the item's fault.
    if (failure && !isDrainError(failure.error)) return ack.note('failed', failure.error);
    if (hasArrived && !this.operators?.some(({ isCutOff }) => isCutOff)) return;
    ack.note(
      'abandoned',
      failure?.error ?? this.reason ?? reasonToLeave(undefined, chain?.failure),
    );
  }

  private refuse(ack: Acknowledger, why: string, advice: string): Error {
    const error = new UntrackedItemError(this.name, why, advice);
    this.chain?.ignoreOperators();
    ack.note('abandoned', error);
    return error;
  }
}

const ADVICE =
  'Use boundedConcatMap for concatMap or delay, boundedMergeMap for mergeMap or switchMap, boundedBatchMap for a buffer, and key for groupBy';

function sum(operators: StockOperator[], field: 'taken' | 'windows'): number {
  let total = 0;
  for (const operator of operators) total += operator[field];
  return total;
}
