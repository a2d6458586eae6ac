import type { Observer } from 'rxjs';
import { List, type ListNode } from '../support/list.js';
import type { Acknowledger } from './acknowledger.js';
import { bind, type Binding } from './binding.js';
import { Carrier, carryingStage } from './carrier.js';
import { chainFrom, type Chain, type ChainStart } from './chain.js';
import type { Demand } from './demand.js';
import type { Link } from './rxjs-internals.js';
import {
  downstreamOf,
  reasonToLeave,
  stageSubscriberAfter,
  type LaterStages,
  type StageSubscriber,
} from './stage-subscriber.js';
import type { Supervisor } from './supervisor.js';
import type { Failure } from '../support/errors.js';
import { young } from '../support/young.js';
import type { CallHost, Recipient } from './call-interfaces.js';

/** What the outlet sees of a slot. */
export interface ResultSource extends ListNode<ResultSource> {
  /** Room for a result that it holds, time to read another, or only its turn to finish. */
  readonly wants: 'room' | 'time' | 'turn' | undefined;
  readonly isPaced: boolean;
  readonly place: number;
  takeTurn(): void;
}

/** Keeps results in an order. A slot is then in line from its start, and only the first has turns. */
export interface Order {
  insert(line: List<ResultSource>, slot: ResultSource): void;
  /** Whether an item that must go before the first in line is about to start. */
  isAhead(slot: ResultSource): boolean;
}

interface OutletOwner extends CallHost, ChainStart {
  mayWork(): boolean;
  fail(error: unknown): void;
}

type Target = Pick<Observer<unknown>, 'next'>;

function paced(binding: Binding, to: Target): Target {
  return { next: (value) => binding.send(value, to) };
}

/** Passes a consumer's results on: when the next stage has room, and each slot in its turn. */
export class Outlet {
  private readonly line = new List<ResultSource>();
  private order: Order | undefined = undefined;
  /** For room in the next stage. */
  isWaiting = false;
  /** The stage subscriber that the results lead to. */
  readonly downstream: StageSubscriber | undefined;
  /** The same, if the chain of subscribers shows it. */
  readonly chained: StageSubscriber | undefined;
  private isEmitting = false;
  private binding: Binding | undefined;
  private readonly chain: Chain | undefined;
  private carrier: Carrier | undefined = undefined;

  /** @param demand - The option of that name. */
  constructor(
    private readonly host: OutletOwner,
    private readonly observer: Observer<unknown>,
    demand: Demand | null | undefined,
  ) {
    const binding = (this.binding = bind(observer, demand, true));
    this.downstream = downstreamOf(observer);
    this.chained = stageSubscriberAfter(observer);
    this.chain = binding ? binding.watch(host) : chainFrom(observer, host, undefined);
  }

  get isEmpty(): boolean {
    return this.line.first === undefined;
  }

  /** Whether a stage or a stock operator has work to do on the results. */
  get isFollowed(): boolean {
    return this.feedsStage || (this.host.isPaced && this.chain?.hasOperators === true);
  }

  get onward(): LaterStages {
    const chain = this.host.isPaced && this.chain;
    return { feedsStage: this.feedsStage, holders: () => (chain ? chain.holders(true) : []) };
  }

  /** Whether a later stage takes over the acknowledgers of the results. */
  get carriesOn(): boolean {
    return carryingStage(this.observer) !== undefined;
  }

  /** Why the subscription is being ended right now. */
  get reasonToLeave(): Error {
    const { chain, downstream, host } = this;
    const isOnResult = this.isEmitting || chain?.isPassing;
    return reasonToLeave(downstream, chain?.failure, isOnResult && !host.supervisor?.isStopping);
  }

  /** Whether the next stage is in the middle of its own work, such as calling a handler. */
  get isInsideNext(): boolean {
    const line = this.binding?.line;
    return line !== undefined && line.room.isEntered && !line.isServing && !line.room.isAnswering;
  }

  keep(order: Order): void {
    this.order = order;
  }

  /** Has the next stage refuse these values as its items. */
  keepJobsOut(isJob: (value: unknown) => boolean): void {
    if (this.binding?.line) this.binding.line.isJob = isJob;
  }

  /** The stages that take the results come under this supervisor, if they have none. */
  join(supervisor: Supervisor): void {
    this.chain?.watch();
    this.chained?.join(supervisor);
  }

  /** Whether a result of this slot can be emitted right now. */
  isOpenTo(slot: ResultSource): boolean {
    if (this.line.first !== undefined && !this.isTurnOf(slot)) return false;
    return this.binding === undefined || this.hasRoom(false);
  }

  /** Whether the next stage has room. If not, and it `waits`, this one runs again when it has. */
  hasRoom(waits = true): boolean {
    const { binding } = this;
    if (binding === undefined) return true;
    try {
      const { demand } = binding;
      if (demand.hasRoom || demand.revoked || binding.mayPush) return true;
      if (waits && !this.isWaiting) {
        this.isWaiting = true;
        binding.wait(this.wake);
      }
      return false;
    } catch (error) {
      // A user's own demand is broken. Results that waited for it would wait for ever.
      this.binding = undefined;
      this.host.report('demand', error);
      return true;
    }
  }

  started(slot: ResultSource): void {
    this.order?.insert(this.line, slot);
  }

  has(slot: ResultSource): boolean {
    return this.line.has(slot);
  }

  add(slot: ResultSource): void {
    if (!this.has(slot)) this.line.push(slot);
  }

  remove(slot: ResultSource): void {
    if (this.line.first !== undefined && this.has(slot)) this.line.remove(slot);
  }

  /** Lets the first in line emit one result, read one, or finish. */
  step(): boolean {
    const slot = this.line.first as ResultSource;
    const { wants } = slot;
    if (wants === undefined || this.order?.isAhead(slot)) return false;
    if (wants === 'room' && slot.isPaced && !this.hasRoom()) return false;
    if (wants === 'time' && !this.host.mayWork()) return false;
    // Reporting a broken demand runs user code.
    if (slot !== this.line.first) return true;
    if (this.order === undefined) this.line.remove(slot);
    slot.takeTurn();
    return true;
  }

  /** @param ack - That of the result's item. One count of it is released afterwards. */
  emit(value: unknown, recipient?: Recipient, ack?: Acknowledger): void {
    if (ack !== undefined) return this.carry(value, recipient, ack);
    const to = recipient ?? this.observer;
    this.isEmitting = true;
    try {
      if (this.binding === undefined) to.next(value);
      else this.binding.send(value, to);
    } catch (error) {
      // RxJS throws a teardown's error at whoever emits or ends, who must go on.
      this.host.report('teardown', error);
    }
    this.isEmitting = false;
  }

  end(failure: Failure | undefined): void {
    const { chain, host } = this;
    if (chain && !failure) chain.whenQuiet(() => this.endObserver(undefined));
    else this.endObserver(host.supervisor?.endsQuietly ? undefined : failure);
    chain?.awaitOperators();
  }

  stop(): void {
    try {
      this.binding?.release();
    } catch (error) {
      this.host.report('demand', error);
    }
  }

  private get feedsStage(): boolean {
    return this.binding?.isCertain === true;
  }

  private endObserver(failure: Failure | undefined): void {
    try {
      if (failure) this.observer.error(failure.error);
      else if (this.binding) this.binding.complete(this.observer);
      else this.observer.complete();
    } catch (error) {
      this.host.report('teardown', error);
    }
  }

  private carry(value: unknown, recipient: Recipient | undefined, ack: Acknowledger): void {
    const { binding, host } = this;
    const to = recipient ?? this.observer;
    const carrier = this.carrierTo(recipient?.subscriber);
    // Past `acknowledge`, a result is still paced, though it carries nothing.
    const isBeyond = carrier.line === undefined && binding !== undefined;
    let refusal;
    this.isEmitting = true;
    try {
      refusal = carrier.send(value, isBeyond ? paced(binding, to) : to, ack, true);
    } catch (error) {
      host.report('teardown', error);
    }
    this.isEmitting = false;
    if (refusal !== undefined) host.fail(refusal);
    ack.release();
  }

  /** For the results of its own subscriber, or those of a job's. */
  private carrierTo(job: object | undefined): Carrier {
    const { host, observer, downstream, chain } = this;
    if (job === undefined)
      return (this.carrier ??= new Carrier(host.name, observer as Link, downstream, chain));
    return new Carrier(
      host.name,
      job as Link,
      downstream,
      chainFrom(job, host, carryingStage(job)),
    );
  }

  private isTurnOf(slot: ResultSource): boolean {
    return slot === this.line.first && this.order?.isAhead(slot) === false;
  }

  private readonly wake = young((): void => this.host.inside(() => (this.isWaiting = false)));
}
