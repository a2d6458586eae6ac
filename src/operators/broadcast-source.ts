/*
 * The source's side of a broadcast. It holds no item: it has room when every branch has.
 *
 * Invariants:
 * - No branch starts on an item before all have been given it, so no stop can come in between.
 * - A branch whose input has failed, or whose stage was aborted or has overflowed, holds the source
 *   until its stream has ended or is back.
 */
import { Observable, type Subscriber } from 'rxjs';
import type { AckSource } from '../engine/ack-source.js';
import { bind, type Binding } from '../engine/binding.js';
import { DemandLine, type Emission, type Room } from '../engine/demand.js';
import { Carrier } from '../engine/carrier.js';
import type { Link } from '../engine/rxjs-internals.js';
import { holdingDrops } from '../engine/overflow.js';
import { Budget } from '../engine/budget.js';
import {
  StageSubscriber,
  downstreamOf,
  publishing,
  stageSubscriberAfter,
  tellEnd,
} from '../engine/stage-subscriber.js';
import type { Sink } from '../engine/stage-subscriber.js';
import { DrainAbortedError, type Failure } from '../support/errors.js';
import type { Supervisor } from '../engine/supervisor.js';
import { after, type After } from '../support/clock.js';
import { ask, reportTo } from '../support/user-code.js';
import { adviseTo, type Warning } from '../support/warning.js';
import { young } from '../support/young.js';

interface Branch<T> {
  subscriber: Subscriber<T>;
  binding: Binding;
  room: Room;
  carrier: Carrier;
}

export class BroadcastSource<T> implements Sink<T>, Room {
  readonly demand = new DemandLine(this);
  isEntered = false;
  private readonly stageSubscriber: StageSubscriber<T>;
  private readonly budget = new Budget(this);
  private branches: Branch<T>[] = [];
  /** The numbers of the branches whose stage has stopped its input, and whose stream goes on. */
  private readonly absent = new Set<number>();
  /** The first branch's room, which lends its timers and takes reports. */
  private host: Room | undefined = undefined;
  private state: 'connecting' | 'open' | 'ended' = 'connecting';
  private failure: Failure | undefined = undefined;
  private sent = 0;
  /** That of the stage after the broadcast, which a branch without a stage would find. */
  private readonly nextDemand: DemandLine | undefined;

  constructor(subscriber: Subscriber<unknown>) {
    this.nextDemand = downstreamOf(subscriber)?.demand;
    this.stageSubscriber = new StageSubscriber(this, subscriber);
  }

  get name(): string {
    return this.branches.map(({ room }) => room.name).join(', ') || 'broadcast';
  }

  get after(): After {
    return this.host?.after ?? after;
  }

  get supervisor(): Supervisor | undefined {
    return this.host?.supervisor;
  }

  get checkpointed(): string | undefined {
    const names = this.branches.map(
      ({ subscriber }) => stageSubscriberAfter(subscriber)?.checkpointed,
    );
    return names.find((name) => name !== undefined);
  }

  get isFull(): boolean {
    return this.isWaitingForBranch || this.branches.some(isFull);
  }

  get isFullTwice(): boolean {
    return this.branches.some(({ room }) => room.isFullTwice);
  }

  get isConnecting(): boolean {
    return this.state === 'connecting';
  }

  /** The source has completed without an item. */
  get wasEmpty(): boolean {
    return this.state === 'ended' && this.failure === undefined && this.sent === 0;
  }

  /** What a branch takes as its source. */
  input(number: number): Observable<T> {
    let sentWhenLeft = 0;
    return new Observable<T>((subscriber) => {
      const binding = bind(subscriber, undefined);
      const line = binding?.line;
      if (!binding || !line || line === this.nextDemand) {
        throw new TypeError(
          `Branch ${number} of broadcast needs a stage, such as boundedConcatMap.`,
        );
      }
      const { room } = line;
      if (this.sent > sentWhenLeft) room.advise(missed(number, room.name));
      if (this.state === 'ended') return tellEnd(subscriber, this.failure);
      const downstream = downstreamOf(subscriber);
      this.host ??= room;
      line.sources.upstream = this.demand.sources;
      const chain = binding.watch({ name: 'broadcast', isPaced: true });
      const carrier = new Carrier('broadcast', subscriber as Link, downstream, chain);
      const branch = { subscriber, binding, room, carrier };
      for (const source of this.demand.ackSources ?? [])
        stageSubscriberAfter(subscriber)?.expect(source);
      this.branches = [...this.branches, branch];
      subscriber.add(() => {
        sentWhenLeft = this.sent;
        if (downstream?.reason || downstream?.failure) this.absent.add(number);
        this.branches = this.branches.filter((other) => other !== branch);
        // A branch that leaves early must not wait for the answers of items that the others go on with.
        if (this.state !== 'ended') line.ackSources = undefined;
        binding.release();
        chain?.awaitOperators();
        this.run();
      });
      this.dismiss(number);
    });
  }

  /** Waits for a branch no longer. */
  dismiss(number: number): void {
    this.absent.delete(number);
    this.run();
  }

  connect(source: Observable<T>): void {
    if (this.state === 'connecting')
      publishing(this.stageSubscriber, () => this.stageSubscriber.observe(source));
    if (this.state === 'connecting') this.state = 'open';
    this.run();
  }

  hasFailedWith(error: unknown): boolean {
    return this.failure !== undefined && this.failure.error === error;
  }

  stop(reason?: unknown): void {
    this.state = 'ended';
    if (reason === undefined) this.stageSubscriber.unsubscribe();
    else this.stageSubscriber.stop(reason);
    this.demand.revoke();
    this.budget.stop();
  }

  join(supervisor: Supervisor): void {
    for (const { subscriber } of this.branches) stageSubscriberAfter(subscriber)?.join(supervisor);
  }

  expect(source: AckSource): void {
    this.demand.expect(source);
    for (const { subscriber } of this.branches) stageSubscriberAfter(subscriber)?.expect(source);
  }

  next(item: T): void {
    if (this.demand.emission === undefined) this.take(item);
    else this.demand.arrive(item, this);
  }

  take(item: T, emission?: Emission): void {
    const { branches, demand } = this;
    const isPaced = emission ? emission.isPaced || emission.hasArrived : demand.isServing;
    const ack = emission?.ack;
    this.sent++;
    // A branch that is away misses the item.
    if (this.isWaitingForBranch)
      ack?.note('abandoned', new DrainAbortedError('a branch has stopped'));
    const sendToAll = (): void => {
      for (const { binding, subscriber, carrier } of branches) {
        if (demand.isJob && binding.line) binding.line.isJob = demand.isJob;
        try {
          if (!ack) binding.send(item, subscriber, isPaced);
          const refusal = ack && carrier.send(item, subscriber, ack, isPaced);
          if (refusal) subscriber.error(refusal);
        } catch (error) {
          this.report('teardown', error);
        }
      }
    };
    this.inside(() => holdingDrops(sendToAll));
    if (!demand.isServing) this.handOff();
  }

  end(failure?: Failure): void {
    this.failure = failure;
    this.stop();
    for (const { binding, subscriber } of this.branches) {
      ask(this, 'teardown', () =>
        failure ? subscriber.error(failure.error) : binding.complete(subscriber),
      );
    }
  }

  inside(work: () => void, branches = this.branches, from = 0): void {
    const branch = branches[from];
    if (branch) branch.room.inside(() => this.inside(work, branches, from + 1));
    else work();
  }

  handOff(): void {
    for (const { room } of this.branches) room.handOff?.();
  }

  wanted(): void {
    this.run();
  }

  run(): void {
    if (this.isEntered) return;
    this.isEntered = true;
    publishing(undefined, this.serve);
    this.isEntered = false;
  }

  report(callback: string, error: unknown): void {
    reportTo(this.host, callback, error);
  }

  advise(warning: Warning): void {
    adviseTo(this.host, warning);
  }

  private get isWaitingForBranch(): boolean {
    return this.branches.length === 0 || this.absent.size > 0;
  }

  private readonly wake = young((): void => this.run());

  private readonly serve = young((): void => {
    while (this.state === 'open' && this.demand.isWanted && !this.isWaitingForBranch) {
      const full = this.branches.find(isFull);
      if (full) return full.binding.wait(this.wake);
      if (!this.budget.step()) return;
      this.demand.serve();
    }
  });
}

function isFull({ room }: { room: Room }): boolean {
  return room.isFull;
}

function missed(number: number, stage: string): Warning {
  return {
    code: 'SOURCE_REUSED',
    message: `Branch ${number} of broadcast was subscribed late, so "${stage}" has missed items. Retry inside the stage, with its retry option.`,
  };
}
