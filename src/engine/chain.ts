/*
 * The stock operators that lie between a sender and the next stage, or the subscriber. The sender
 * is a paced source, a stage's consumer or a gate. `share` and hand-written operators hide the rest.
 */
import { asapScheduler } from 'rxjs';
import { Emission, NOTHING, type DemandLine } from './demand.js';
import type { Supervisor } from './supervisor.js';
import { intercept, interceptsCompletion, interceptsErrors, isStopped } from './rxjs-internals.js';
import { LinkField, type Link } from './rxjs-internals.js';
import { awaitOperators } from './operator-wait.js';
import { StageSubscriber, linkAfter } from './stage-subscriber.js';
import { isPlanned, type Failure } from '../support/errors.js';
import { StockOperator, type OperatorListener } from './stock-operator.js';

export interface ChainStart {
  readonly name: string;
  readonly supervisor?: Supervisor | undefined;
  /** Whether the next stage's demand holds it back, so that it matters where items wait. */
  readonly isPaced: boolean;
  /** Whether its stage hands this value back, wherever the value is. */
  tracks?(value: unknown): boolean;
}

/** The live chains that go through a link whose errors are followed. */
const followers = new LinkField<Set<Chain>>();
const failedLinks = new WeakSet<Link>();

export class Chain implements OperatorListener {
  /** The error of one of its operators, once that has ended the sender's subscription. */
  failure: Failure | undefined = undefined;
  /** Those that may hold items, once there is a need to watch them. */
  private operators: StockOperator[] | undefined = undefined;
  /** Its links, up to the one that ends it. */
  readonly links: Link[] = [];
  private hasWarned = false;
  private areExcused = false;

  /** @param line - That of the stage where it is known to end. */
  constructor(
    private readonly head: Link,
    private readonly start: ChainStart,
    private readonly line: DemandLine | undefined,
  ) {
    const { links } = this;
    for (let link: Link | undefined = head; link; link = linkAfter(link)) links.push(link);
    for (const link of links) {
      const mayEndError = link === links.at(-1) || interceptsErrors(link);
      if (link !== head && mayEndError && !(link instanceof StageSubscriber)) this.follow(link);
    }
    if ((line && start.isPaced) || this.supervisor) this.watch();
  }

  get isPassing(): boolean {
    return this.operators?.some(({ isPassing }) => isPassing) === true;
  }

  /** Whether a stock operator may have work to do on what is sent. */
  get hasOperators(): boolean {
    return this.links.slice(0, -1).some((link) => !(link instanceof StageSubscriber));
  }

  /** Says where its operators are, in the report. */
  private get place(): string {
    const { start, line } = this;
    return line ? `between ${start.name} and ${line.room.name}` : `after ${start.name}`;
  }

  private get supervisor(): Supervisor | undefined {
    return this.start.supervisor ?? this.line?.room.supervisor;
  }

  /** Watching costs time for each item, so it waits until a stage or a shutdown would want to know. */
  watch(): StockOperator[] {
    const { links } = this;
    if (this.operators) return this.operators;
    this.operators = [];
    // From the end, so that one operator is seen to pass an item on before the next is entered.
    for (let at = links.length - 2; at >= 0; at--) {
      const [input, output] = links.slice(at, at + 2) as [Link, Link];
      if (interceptsCompletion(input))
        this.operators.unshift(StockOperator.watch(input, output, this));
    }
    return this.operators;
  }

  /**
   * The operators that must not hold an item which wants an answer.
   *
   * @param isEnd - No stage follows these links, so the last operator may collect the results.
   */
  holders(isEnd: boolean, links = this.links): StockOperator[] {
    const operators = this.watch().filter(({ output }) => links.includes(output));
    for (const each of operators) each.mayCollect = isEnd && this.isLast(each, links);
    return operators;
  }

  /** Follows each item from the first link on, for a sender that does not announce its emissions. */
  followItems(): void {
    const { head, line } = this;
    if (!line || head instanceof StageSubscriber) return;
    intercept(head, 'next', (next) => (value) => {
      if (line.emission) next(value);
      else line.emit(new Emission(value, line.isServing), { next });
    });
  }

  /**
   * An operator may request the stop, whose completion must not overtake the value in its hands. Nor
   * may it follow at once: `bufferTime` drops what it is sent before it has opened its next buffer.
   */
  whenQuiet(work: () => void): void {
    if (this.isPassing) asapScheduler.schedule(work);
    else work();
  }

  /** What its operators hold has gone back to its source, so their end loses nothing. */
  ignoreOperators(): void {
    this.areExcused = true;
  }

  /** The sender has ended. Has a shutdown wait until its operators have let go of their items. */
  awaitOperators(): void {
    const { operators, supervisor } = this;
    if (operators && supervisor) awaitOperators(operators, supervisor, this.place);
  }

  passes(value: unknown, next: (value: unknown) => void, isOfHeldItems: boolean): void {
    const { line } = this;
    const emission = line?.emission;
    if (line && !emission) return line.emit(new Emission(value, false), { next });
    if (emission && (isOfHeldItems || emission.value === NOTHING)) emission.value = value;
    next(value);
  }

  delays(isAtEntry: boolean): void {
    const { start, line } = this;
    if (!line || !start.isPaced || this.hasWarned || (line.emission && !isAtEntry)) return;
    this.hasWarned = true;
    line.room.advise({
      code: 'UNPACED_SOURCE',
      message:
        `"${line.room.name}" cannot pace "${start.name}": an operator between them keeps or ` +
        'delays items, so they pile up there. Make it a stage: boundedMergeMap for mergeMap, ' +
        'boundedConcatMap for concatMap or delay, boundedBatchMap for a buffer.',
    });
  }

  loses(operator: StockOperator): void {
    const { supervisor, links, line } = this;
    const { held, kind, isPassing } = operator;
    if (!supervisor || this.areExcused || this.start.tracks?.(operator.newest)) return;
    const last = links.at(-1);
    const reason = last instanceof StageSubscriber ? last.reason : undefined;
    const hasFailed = links.some((link) => failedLinks.has(link)) || (reason && !isPlanned(reason));
    if (hasFailed) return supervisor.reportHeld(this.place, held);
    // Outside a stop, a subscriber may have had enough, as `take` has, or want no summary any more.
    const isSummary = kind === 'chooses' || (kind === 'buffers' && !line && this.isLast(operator));
    if (!supervisor.isStopping && (isPassing || isSummary || reason)) return;
    const count = isPassing ? held - 1 : held;
    if (count > 0) supervisor.reportHeld(this.place, count);
  }

  /** Whether no operator that may hold items follows it, but for `tap`, which sees errors too. */
  private isLast({ output }: StockOperator, links = this.links): boolean {
    const later = links.slice(links.indexOf(output), -1);
    return later.every((link) => !interceptsCompletion(link) || interceptsErrors(link));
  }

  private follow(link: Link): void {
    const known = followers.get(link);
    const chains = known ?? followers.set(link, new Set());
    if (!known) {
      intercept(link, 'error', (fail) => (error) => {
        failedLinks.add(link);
        try {
          for (const chain of [...chains]) chain.failed(error);
        } finally {
          fail(error);
        }
      });
    }
    chains.add(this);
    this.head.add(() => chains.delete(this));
  }

  /**
   * An operator has failed. The sender's subscription ends first, as it would under a stage or a task,
   * so that its items have come back, under that error, by the time that the subscriber hears of it.
   */
  private failed(error: unknown): void {
    const { head, line } = this;
    if (line?.emission) line.rejected = { value: line.emission.value, error };
    this.failure = { error };
    if (!isStopped(head)) head.unsubscribe();
  }
}

/** @returns Nothing, if the items go straight into a stage, a task or a plain observer. */
export function chainFrom(
  subscriber: object,
  start: ChainStart,
  line: DemandLine | undefined,
): Chain | undefined {
  return linkAfter(subscriber) && new Chain(subscriber as Link, start, line);
}
