/* The oracle's record of one consumer: its calls and their results, held against its policies. */
import type { HandlerContext } from 'rx-drain';
import { BreakerBook } from './breaker-book.js';
import { Checkpoints } from './checkpoints.js';
import { Controls } from './controls.js';
import { isAhead, precedes } from './order.js';
import { checkRetry, isRetryDue } from './retries.js';
import { Call, Run } from './run.js';
import type { WorkerPlan } from './scenario.js';
import type { Entry, StageBook } from './stage-book.js';
import { PlannedError, type Auditor, type Item, type World } from './world.js';

interface Traits {
  isByHand?: boolean;
  /** It hears of its items through a promise, and so late. */
  isTaker?: boolean;
  isOfQueue?: boolean;
  feedsStage?: boolean;
  followsStage?: boolean;
  emitsJobs?: boolean;
}

export class WorkerBook implements Auditor {
  readonly runs: Run[] = [];
  readonly world: World;
  readonly isByHand: boolean;
  readonly feedsStage: boolean;
  readonly isTaker: boolean;
  readonly controls: Controls;
  readonly breaker?: BreakerBook;
  readonly checkpoints?: Checkpoints;
  /** A stage whose `until` has emitted already does not subscribe to those before it. */
  isSubscribed = false;
  endedInTurn = Infinity;
  private lastDelivered?: Run;
  hasCompleted = false;

  constructor(
    readonly stage: StageBook,
    readonly name: string,
    readonly plan: WorkerPlan,
    readonly traits: Traits,
  ) {
    this.world = stage.world;
    this.isByHand = !!traits.isByHand;
    this.feedsStage = !!traits.feedsStage;
    this.isTaker = !!traits.isTaker;
    this.controls = new Controls(this);
    this.breaker = plan.breaker && new BreakerBook(this, plan.breaker);
    this.checkpoints = plan.checkpoint && new Checkpoints(this, plan.checkpoint.ms);
    stage.workers.push(this);
    this.world.auditors.push(this);
  }

  get hasEnded() {
    return this.endedInTurn < Infinity;
  }

  /** The most items that it may work on at once. */
  get mostAtWork() {
    return this.controls.mostConcurrency * (this.plan.batch?.size ?? 1);
  }

  isWorthRetrying(error: unknown) {
    return !(this.plan.retry?.refusesOddErrors && error instanceof PlannedError && error.id % 2);
  }

  /** A handler was called, or a claim arrived that was asked for at `askedAt`. */
  started(items: Item[], context?: HandlerContext, askedAt?: number) {
    const { stage, world } = this;
    const entries = items.map((item) => stage.entryOf(item));
    const attempt = context?.attempt ?? 1;
    const known = entries[0]?.run;
    const earlier = attempt > 1 || known?.last.isTrial ? known : undefined;
    if (earlier) checkRetry(earlier, entries, attempt);
    for (const { item, cancelled } of this.isTaker ? [] : entries) {
      if (cancelled) stage.broke('cancel', item, 'starts, though it was cancelled');
    }
    const moment = world.moment();
    const run = earlier ?? new Run(this, entries, askedAt ?? moment, moment, context?.index);
    if (askedAt === undefined) this.checkLimits(run);
    if (!earlier) {
      this.runs.push(run);
      for (const entry of entries) {
        stage.leavesBuffer(entry, 'started');
        entry.run = run;
      }
    }
    run.attempts.push(new Call(world, `${this.name}, attempt ${attempt}`, items, attempt));
    if (!earlier && attempt > 1) this.broke('retry', run, `begins with attempt ${attempt}`);
    this.breaker?.started(run);
    return run;
  }

  lettered(item: Item, error: unknown) {
    const entry = this.stage.entryOf(item);
    const { run } = entry;
    if (entry.letter || entry.handedBack || entry.cancelled === 'surely') {
      this.stage.broke('exactly once', item, 'went to deadLetter after it had left');
    }
    if (!run?.isSpent || run.last.error !== error) {
      this.stage.broke('retry', item, 'went to deadLetter without its last failure');
    }
    entry.letter = new Call(this.world, `${this.name}, deadLetter`, [item]);
    run?.letters.push(entry.letter);
    return entry.letter;
  }

  delivered(item: Item) {
    this.world.note(this.name, 'emits', item);
    const run = this.runs.findLast(({ results }) => results.some((r) => r.item === item));
    const result = run?.results.find((r) => r.item === item);
    if (!run || !result?.isOwed || result.isDelivered || run.isHandedBack) {
      return this.stage.broke('exactly once', item, 'is a result that was not due');
    }
    if (run.owed[0] !== result) this.broke('order', run, 'has its results out of order');
    if (run.isCancelled) this.broke('cancel', run, 'emits, though it was cancelled');
    if (this.plan.ordered && this.lastDelivered && this.isOlder(run, this.lastDelivered)) {
      this.broke('order', run, 'emits after a younger item');
    }
    this.lastDelivered = run;
    result.isDelivered = true;
  }

  completed() {
    this.hasCompleted = true;
    // A shutdown does not wait for a queue that has no consumer left.
    if (this.controls.isRetired && this.traits.isOfQueue) this.world.expectStop();
  }

  ended() {
    this.endedInTurn = Math.min(this.endedInTurn, this.world.clock.turn);
  }

  atRest() {
    if (this.hasEnded || !(this.isSubscribed || this.isTaker)) return;
    const { timeoutMs = Infinity } = this.plan;
    for (const run of this.isByHand ? [] : this.runs) {
      const { isActive, timedOut, isIterated, startedAt } = run.last;
      if (run.mayBeCancelled) continue;
      if (isActive && !timedOut && !isIterated && this.world.clock.now > startedAt + timeoutMs) {
        this.broke('timeout', run, 'runs on past timeoutMs');
      }
    }
    const due = this.mayBeBraked() ? undefined : (this.dueRetry() ?? this.dueEntry());
    if (due) this.stage.broke('stall', due.item, `waits, though ${this.name} is free`);
    // The last stage completes only after the last call of any onCheckpoint that its items lead to.
    const { followsStage, isOfQueue } = this.traits;
    const mayAwaitAnswers = (followsStage || isOfQueue) && this.world.hasCheckpoints;
    if (this.controls.isRetired && this.isIdle() && !mayAwaitAnswers) {
      this.world.broke('until', `${this.name} has finished, and does not complete`);
    }
  }

  atEnd() {
    for (const { item, run, handedBack } of this.hasCompleted ? this.stage.entries : []) {
      if (!handedBack || (run ? run.worker !== this : !this.controls.takesItems)) continue;
      if (handedBack.state === 'failed' && this.isByHand) continue;
      this.stage.broke('false success', item, `came back, yet ${this.name} completed`);
    }
    for (const run of this.runs) {
      if (!run.last.outcome && !run.last.isPending) this.broke('leak', run, 'was never closed');
      const isLater = ({ run: other }: Entry) => (other?.index ?? -1) > (run.index ?? Infinity);
      const older = this.stage.entries.find(
        (entry) =>
          isLater(entry) && entry === entry.run!.entries[0] && precedes(entry, run.entries[0]!),
      );
      if (older) this.broke('order', run, `has a lower index than #${older.item.id}`);
    }
  }

  /** `ordered` does not cover an item that waited for a key which another consumer held. */
  private isOlder(run: Run, other: Run) {
    const { plan, workers } = this.stage;
    const heldItsKey = (held: Run) =>
      [run, other].some((own) => keyOf(held) === keyOf(own) && held.startedFrom < own.startedBy);
    const rivals = workers.filter((worker) => worker !== this && worker.plan.keyed);
    const waited = this.plan.keyed && run.startedBy > other.startedBy;
    if (waited && rivals.some(({ runs }) => runs.some(heldItsKey))) return false;
    if (!plan.latestBy) return run.index! < other.index!;
    // What replaces an item takes its place, but cannot pass what has been emitted.
    const [first, second] = [run.entries[0]!, other.entries[0]!];
    return isAhead(first, second) && (precedes(first, second) || run.startedBy < other.startedBy);
  }

  private isIdle() {
    if (this.controls.takesItems && this.stage.queued.length > 0) return false;
    // Once a queue is closed and empty, the last checkpoint waits for all of its consumers.
    const runs = this.checkpoints ? this.stage.workers.flatMap(({ runs }) => runs) : this.runs;
    return !this.checkpoints?.isCalling && runs.every((run) => run.isOver);
  }

  private mayBeBraked() {
    const { isPaused, rate } = this.controls;
    return isPaused || this.breaker?.mayHold || (rate && !this.world.clock.isIdle);
  }

  private hasFreeWorker() {
    const busy = this.mayHoldSlots().filter(
      (run) => !(run.parks && run.awaitsRetry && !run.last.isActive),
    );
    return busy.length < this.controls.concurrency;
  }

  private dueRetry() {
    // A retry that has kept its worker still waits while a lowered limit is reached.
    const mayWork = this.runs.filter(
      (run) => !run.isOver && (run.last.isActive || !run.awaitsRetry),
    );
    const isDue = (run: Run) =>
      isRetryDue(run) &&
      (run.parks ? this.hasFreeWorker() : mayWork.length < this.controls.concurrency);
    return this.runs.find(isDue)?.entries[0];
  }

  /** A waiting item that this consumer has no reason to leave waiting. */
  private dueEntry() {
    const { plan, stage } = this;
    const { queued } = stage;
    const { isIdle } = this.world.clock;
    if (queued.length === 0 || stage.isPaused || !this.controls.takesItems) return undefined;
    if (this.traits.emitsJobs && this.feedsStage) return undefined;
    if (!this.hasFreeWorker()) return undefined;
    if (plan.batch && queued.length < plan.batch.size && !stage.bound.isFull) {
      return isIdle && plan.batch.lingerMs !== undefined ? queued[0] : undefined;
    }
    if (!plan.keyed) return queued[0];
    const holders = stage.workers.flatMap((worker) => worker.mayHoldSlots());
    return queued.find(({ item }) => holders.every((run) => keyOf(run) !== item.key));
  }

  /** An ordered consumer's early result keeps its slot and its key until older items are over. */
  private mayHoldSlots() {
    const { plan, runs, stage } = this;
    const open = runs.filter((run) => !run.isOver);
    if (!plan.ordered || this.hasEnded) return open;
    if (stage.plan.latestBy) return open.length > 0 || plan.keyed ? runs : [];
    const passedOver = plan.keyed ? stage.mayBeQueued : [];
    return runs.filter(
      (run) =>
        open.some(({ index }) => index! <= run.index!) ||
        passedOver.some((entry) => !precedes(run.entries[0]!, entry)),
    );
  }

  private checkLimits(run: Run) {
    const { stage, plan, controls } = this;
    const { batch, keyed } = plan;
    const keptWorker = run.attempts.length > 0 && !run.parks;
    const concurrency = keptWorker ? controls.mostConcurrency : controls.concurrency;
    const others = this.runs.filter((other) => other !== run);
    const atWork = others.filter((other) => other.isAtWork).length;
    if (atWork >= concurrency) this.broke('concurrency', run, `starts beside ${atWork} others`);
    else if (this.runs.filter((r) => r.last.awaitsTeardown).length >= concurrency) {
      this.broke('teardown', run, 'starts before the teardown of the call whose slot it takes');
    }
    if (this.hasEnded || run.isHandedBack) this.broke('late start', run, 'starts too late');
    if (stage.isPaused && run.attempts.length === 0) this.broke('pause', run, 'starts in a pause');
    if (run.entries.length < 1 || run.entries.length > (batch?.size ?? 1)) {
      this.broke('batch', run, `is in a batch of ${run.entries.length}`);
    }
    controls.checkStart(run);
    for (const worker of keyed ? stage.workers : []) {
      const shares = (other: Run) => other !== run && keyOf(other) === keyOf(run) && other.holdsKey;
      if (worker.plan.keyed && worker.runs.some(shares)) this.broke('key', run, 'shares its key');
    }
  }

  broke(rule: string, run: Run, what: string) {
    this.world.broke(rule, `#${run.entries[0]?.item.id} in ${this.name} ${what}`);
  }
}

const keyOf = (run: Run) => run.entries[0]!.item.key;
