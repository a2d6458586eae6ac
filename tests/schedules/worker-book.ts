/* The oracle's record of one consumer: its calls and their results, held against its policies. */
import type { HandlerContext } from 'rx-drain';
import { Call, Run } from './run.js';
import type { WorkerPlan } from './scenario.js';
import { precedes, type Entry, type StageBook } from './stage-book.js';
import { PlannedError, type Auditor, type Item, type World } from './world.js';

export class WorkerBook implements Auditor {
  readonly runs: Run[] = [];
  readonly world: World;
  readonly isByHand: boolean;
  readonly feedsStage: boolean;
  endedInTurn = Infinity;
  private readonly starts: number[] = [];
  private lastDeliveredIndex = 0;
  private hasCompleted = false;

  constructor(
    readonly stage: StageBook,
    readonly name: string,
    readonly plan: WorkerPlan,
    private readonly traits: { isByHand?: boolean; feedsStage?: boolean; emitsJobs?: boolean },
  ) {
    this.world = stage.world;
    this.isByHand = !!traits.isByHand;
    this.feedsStage = !!traits.feedsStage;
    stage.workers.push(this);
    this.world.auditors.push(this);
  }

  get hasEnded() {
    return this.endedInTurn < Infinity;
  }

  isWorthRetrying(error: unknown) {
    return !(this.plan.retry?.refusesOddErrors && error instanceof PlannedError && error.id % 2);
  }

  /** A handler was called, or a claim arrived that was asked for at `askedAt`. */
  started(items: Item[], context?: HandlerContext, askedAt?: number) {
    const { stage, world } = this;
    const entries = items.map((item) => stage.entryOf(item));
    const attempt = context?.attempt ?? 1;
    const earlier = attempt > 1 ? entries[0]?.run : undefined;
    if (earlier) this.checkRetry(earlier, entries);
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
    run.attempts.push(new Call(world, `${this.name}, attempt ${attempt}`, items));
    if (run.attempts.length !== attempt) this.broke('retry', run, `has attempt ${attempt}`);
    return run;
  }

  lettered(item: Item, error: unknown) {
    const entry = this.stage.entryOf(item);
    const { run } = entry;
    if (entry.letter || entry.handedBack) {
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
    if (!run || !result?.isOwed || result.isDelivered || run.entries[0]!.handedBack) {
      return this.stage.broke('exactly once', item, 'is a result that was not due');
    }
    if (run.owed[0] !== result) this.broke('order', run, 'has its results out of order');
    if (this.plan.ordered && run.index! < this.lastDeliveredIndex) {
      this.broke('order', run, 'emits after a younger item');
    }
    this.lastDeliveredIndex = run.index!;
    result.isDelivered = true;
  }

  completed() {
    this.hasCompleted = true;
  }

  ended() {
    this.endedInTurn = Math.min(this.endedInTurn, this.world.clock.turn);
  }

  atRest() {
    if (this.hasEnded) return;
    const { timeoutMs = Infinity } = this.plan;
    for (const run of this.isByHand ? [] : this.runs) {
      const { isActive, timedOut, isIterated, startedAt } = run.last;
      if (isActive && !timedOut && !isIterated && this.world.clock.now > startedAt + timeoutMs) {
        this.broke('timeout', run, 'runs on past timeoutMs');
      }
    }
    const due = this.dueEntry();
    if (due) this.stage.broke('stall', due.item, `waits, though ${this.name} is free`);
  }

  atEnd() {
    for (const { item, run, handedBack } of this.hasCompleted ? this.stage.entries : []) {
      if (!handedBack || (run && run.worker !== this)) continue;
      this.stage.broke('false success', item, `came back, yet ${this.name} completed`);
    }
    for (const run of this.runs) {
      if (!run.last.outcome && !run.last.isPending) this.broke('leak', run, 'was never closed');
      const isAhead = ({ run: other }: Entry) => (other?.index ?? -1) > (run.index ?? Infinity);
      const older = this.stage.entries.find(
        (entry) =>
          isAhead(entry) && entry === entry.run!.entries[0] && precedes(entry, run.entries[0]!),
      );
      if (older) this.broke('order', run, `has a lower index than #${older.item.id}`);
    }
  }

  /** A waiting item that this consumer has no reason to leave waiting. */
  private dueEntry() {
    const { plan, stage } = this;
    const { queued } = stage;
    const { isIdle } = this.world.clock;
    if (queued.length === 0 || stage.isPaused || (plan.rate && !isIdle)) return undefined;
    if (this.traits.emitsJobs && this.feedsStage) return undefined;
    if (this.mayHoldSlots().length >= (plan.concurrency ?? 1)) return undefined;
    if (plan.batch && queued.length < plan.batch.size && stage.hasRoom) {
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
    const passedOver = plan.keyed ? stage.queued : [];
    return runs.filter(
      (run) =>
        open.some(({ index }) => index! <= run.index!) ||
        passedOver.some((entry) => !precedes(run.entries[0]!, entry)),
    );
  }

  private checkLimits(run: Run) {
    const { stage, plan, starts } = this;
    const { concurrency = 1, batch, rate, keyed } = plan;
    const { now } = this.world.clock;
    const others = this.runs.filter((other) => other !== run);
    const atWork = others.filter((other) => other.isAtWork).length;
    if (atWork >= concurrency) this.broke('concurrency', run, `starts beside ${atWork} others`);
    else if (this.runs.filter((r) => r.last.awaitsTeardown).length >= concurrency) {
      this.broke('teardown', run, 'starts before the teardown of the call whose slot it takes');
    }
    if (this.hasEnded || run.entries.some(isBack)) this.broke('late start', run, 'starts too late');
    if (stage.isPaused && run.attempts.length === 0) this.broke('pause', run, 'starts in a pause');
    if (run.entries.length < 1 || run.entries.length > (batch?.size ?? 1)) {
      this.broke('batch', run, `is in a batch of ${run.entries.length}`);
    }
    if (rate && now - (starts.at(-rate.limit) ?? -Infinity) < rate.perMs) {
      this.broke('rate', run, `starts too soon after those at ${starts.slice(-rate.limit)} ms`);
    }
    starts.push(now);
    for (const worker of keyed ? stage.workers : []) {
      const shares = (other: Run) => other !== run && keyOf(other) === keyOf(run) && other.isAtWork;
      if (worker.plan.keyed && worker.runs.some(shares)) this.broke('key', run, 'shares its key');
    }
  }

  private checkRetry(run: Run, entries: Entry[]) {
    const { last, attempts } = run;
    const { delayMs = 0, jitter = 0 } = this.plan.retry ?? {};
    const leastMs = Math.floor(delayMs * 2 ** (attempts.length - 1) * (1 - jitter));
    if (!last.hasFailed || run.isSpent) this.broke('retry', run, 'is retried without a right to');
    else if (last.isActive) this.broke('retry', run, 'is retried beside its last attempt');
    else if (this.world.clock.now < last.failedAt + leastMs) this.broke('retry', run, 'is early');
    if (entries.length !== run.entries.length || entries.some((entry) => entry.run !== run)) {
      this.broke('retry', run, 'is retried in another batch');
    }
  }

  broke(rule: string, run: Run, what: string) {
    this.world.broke(rule, `#${run.entries[0]?.item.id} in ${this.name} ${what}`);
  }
}

const keyOf = (run: Run) => run.entries[0]!.item.key;
const isBack = (entry: Entry) => !!entry.handedBack;
