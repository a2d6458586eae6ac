/*
 * One run of a sweep: a fresh pipeline, stopped at one moment. It only records; `rules.ts` judges.
 *
 * Invariants:
 * - Steps are counted alike in every run, so a moment found in one names the same place in another.
 * - The stop never comes in the middle of synchronous code, where no signal could come either.
 * - The process ends with the millisecond of the report. Time goes on only to show what it left undone.
 */
import { runInThisContext } from 'node:vm';
import { firstValueFrom, isObservable, tap, timer } from 'rxjs';
import { Inlet } from '../engine/inlet.js';
import type { Stage } from '../engine/stage.js';
import { whenReady } from '../node/run.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Scope } from '../shutdown/scope.js';
import { Shutdown, shutdownOptionsOf, type ShutdownOptions } from '../shutdown/shutdown.js';
import { after, testRuns, type After } from '../support/clock.js';
import type { Failure } from '../support/errors.js';
import { isPromiseLike } from '../support/user-code.js';
import { deadlineHints } from './deadline-hints.js';
import { ItemLog, type IdOf } from './item-log.js';
import type { Moment } from './moment.js';
import { createProbe, type Probe } from './probe.js';
import { callProgram, onRead, type Program } from './program.js';
import { spy, spyingOnEngine } from './spy.js';
import { StageLog } from './stage-log.js';
import type { PendingTimer, VirtualClock } from './virtual-clock.js';

export type Main = Program<{ shutdown: Shutdown; probe: Probe }>;

/** The most timers and probe calls before the stop. A sweep's cost grows with their square. */
export const MAX_EVENTS = 10_000;
export const MAX_EVENTS_IN_ALL = 100_000;

/**
 * A stage's fairness timer only asks whether the event loop has turned. As a timer it would double
 * the steps, and so quadruple the cost of a sweep, without adding a moment at which anything happens.
 */
const afterUnlessQuiet: After = (when, work, isQuiet) => {
  if (!isQuiet?.()) return after(when, work);
  let isCancelled = false;
  void Promise.resolve().then(() => isCancelled || work());
  return { unsubscribe: () => (isCancelled = true) };
};

/** Jest gives tests a copy of `process`, which hears of no rejection. */
const realProcess: { emit(event: string, ...args: unknown[]): boolean } =
  runInThisContext('process');

export class SweepRun {
  readonly items: ItemLog;
  readonly stages: StageLog;
  readonly scope: Scope;
  /** How many steps each millisecond had, of those in which anything happened. */
  readonly steps = new Map<number, number>();
  /** How the returned pipeline or promise ended. Without one, there is nothing to wait for. */
  end: { frame: number; failure?: Failure } | undefined;
  hasPipeline = false;
  /** Whether the program has any way to hear of the request. */
  isListening = false;
  /** The stages that had subscribed to an Observable before the stop. */
  readonly fedStages = new Set<unknown>();
  report: ShutdownReport | undefined;
  /** When the grace period ended, or would have. */
  deadline = Infinity;
  stoppedAt = Infinity;
  /** It was cut off for having too many events. */
  isEndless = false;
  /** What a timer threw, as RxJS's do for an error that nobody handles. */
  unhandled: Failure | undefined;
  /** The first promise that rejected with no handler, while the process lived. */
  rejection: Failure | undefined;
  /** What a `withAck` acknowledged. */
  readonly acknowledged: { frame: number; item: unknown }[] = [];
  /** What the stages were busy with at the deadline. */
  deadlineHints: string[] = [];
  /** Whether the shutdown was then waiting for nothing but what `main` returned. */
  isHeldByMain = false;
  /** The handles that were open at the deadline, with no item or timer left to wait for. */
  readonly leakedHandles: string[] = [];
  /** Those that were set when the shutdown ended, and those that outlived its whole budget. */
  timersAtEnd: PendingTimer[] = [];
  leftTimers: PendingTimer[] = [];
  leftSubscriptions = 0;
  /** The stages that had not joined the shutdown, and held items when it ended. */
  strayStages: Stage<unknown>[] = [];
  private readonly clock: VirtualClock;
  private readonly shutdown: Shutdown;
  private moment: Moment | undefined;
  private eventsLeft = MAX_EVENTS;
  private isStepOpen = false;
  private hasStopped = false;
  private isOver = false;

  constructor(clock: VirtualClock, options: ShutdownOptions & { idOf?: IdOf }) {
    clock.reset();
    testRuns.count++;
    this.clock = clock;
    this.shutdown = new Shutdown(shutdownOptionsOf(options));
    this.scope = scopeOf(this.shutdown);
    this.scope.useTimers(afterUnlessQuiet);
    this.items = new ItemLog(() => clock.now);
    this.stages = new StageLog(this.scope, this.items, () => clock.now);
    if (options.idOf) this.items.idFunctions.add(options.idOf);
    this.watch();
  }

  /** Lets the pipeline run unstopped, to learn its `steps`. */
  async explore(main: Main, horizonMs: number | undefined): Promise<void> {
    await this.within(async () => {
      this.start(main);
      const isAlive = (): boolean =>
        !this.report && (!this.end || this.scope.walk().next().done === false);
      await this.clock.run(horizonMs, (failure) => this.fired(failure) && isAlive());
    });
  }

  async stopAt(main: Main, moment: Moment): Promise<void> {
    const { graceMs, cleanupMs } = this.scope.limits;
    const fired = (failure?: Failure): boolean => this.fired(failure);
    this.moment = moment;
    this.eventsLeft = MAX_EVENTS_IN_ALL;
    await this.within(async () => {
      // As the first timer of its millisecond, this is step 0.
      if (moment.atMs > 0) setTimeout(() => {}, moment.atMs);
      this.start(main);
      if (!this.isEndless) await this.clock.run(moment.atMs, fired);
      this.stop();
      if (!this.isEndless) await this.clock.run(moment.atMs + graceMs + cleanupMs, fired);
    });
  }

  /** Afterwards nothing is recorded, and nothing of this run is left to disturb the next. */
  private async within(play: () => Promise<void>): Promise<void> {
    const restorers = [...this.clock.findLimits(), this.catchRejections(), this.findFedStages()];
    try {
      await spyingOnEngine((stage) => this.stages.watch(stage), play);
    } catch (error) {
      if (!this.isEndless) throw error;
    } finally {
      for (const restore of restorers) restore();
      this.leftTimers = this.clock.pending;
      this.leftSubscriptions = this.items.subscriptions;
      this.isOver = true;
      if (!this.report) this.shutdown.force();
    }
    if (this.report) return;
    const { cleanupMs } = this.scope.limits;
    await this.clock.run(this.clock.now + cleanupMs, () => this.scope.sequence.state !== 'stopped');
  }

  private findFedStages(): () => void {
    const note = (stage: unknown): unknown => this.hasStopped || this.fedStages.add(stage);
    return spy(Inlet.prototype, 'subscribe', (subscribe) => {
      return function (this: Inlet<unknown>, ...args) {
        note(this['stage']);
        return subscribe.apply(this, args);
      };
    });
  }

  /** They are kept from the test runner, whose own listener would fail the test with no hint. */
  private catchRejections(): () => void {
    return spy(realProcess, 'emit', (emit) => (event, ...args) => {
      if (event !== 'unhandledRejection') return emit.call(realProcess, event, ...args);
      if (this.clock.now <= this.stoppedAt) this.rejection ??= { error: args[0] };
      return true;
    });
  }

  /**
   * As `runJob` does, but the end of `main` requests nothing. So a service can be swept too, and a
   * job loses nothing by it, since the stop is tried at that moment as at any other.
   */
  private start(main: Main): void {
    const { shutdown } = this;
    const probe = createProbe(this.items, () => this.probed());
    const ways = ['requested$', 'requestedSignal', 'phase$', 'state', 'on', 'child'] as const;
    onRead(shutdown, [...ways], () => (this.isListening = true));
    const readsDone = new Promise<void>((resolve) => onRead(shutdown, ['done'], resolve));
    let thrown = undefined as Failure | undefined;
    this.isStepOpen = true;
    void shutdown.spawn('main', () => {
      try {
        const running = this.follow(callProgram(main, shutdown, { probe }));
        return running && Promise.race([running, readsDone.then(() => this.mainIsIdle())]);
      } catch (error) {
        return void (thrown = { error });
      }
    });
    if (thrown) throw thrown.error;
    this.step();
  }

  /** The shutdown cannot wait for a `main` that has nothing left to wait for but its end. */
  private async mainIsIdle(): Promise<void> {
    const { clock } = this;
    await firstValueFrom(this.scope.sequence.requested.event$);
    for (let due: number | undefined = clock.now; due !== undefined;) {
      await firstValueFrom(timer(due - clock.now));
      const own = clock.pending.find(
        ({ type, func }) => type === 'Timeout' && func.setBy?.name === 'main',
      );
      due = own?.callAt;
    }
  }

  private follow(result: unknown): PromiseLike<void> | undefined {
    const complete = (): void => void (this.end = { frame: this.clock.now });
    const error = (error: unknown): void => {
      this.end = { frame: this.clock.now, failure: { error } };
    };
    this.hasPipeline = isPromiseLike(result);
    const ready = whenReady(result, (value): undefined => {
      if (!isObservable(value)) return void (this.hasPipeline && complete());
      this.hasPipeline = true;
      void this.shutdown.spawn('main', () => value.pipe(tap({ complete, error })));
    });
    void ready?.then(undefined, error);
    return ready;
  }

  private fired(failure: Failure | undefined): boolean {
    this.unhandled ??= failure;
    this.step();
    if (--this.eventsLeft < 0) this.isEndless = true;
    return !this.isEndless;
  }

  private probed(): void {
    // A branch of a broadcast that has a probe of its own has counted its copy.
    this.stages.lastAccepted = undefined;
    // The next timer ends a run that is over its limit. If none comes, only an error can.
    if (--this.eventsLeft < -MAX_EVENTS) {
      this.isEndless = true;
      throw new RangeError('The sweep cut this run off.');
    }
    if (this.isStepOpen) return;
    this.isStepOpen = true;
    void Promise.resolve().then(() => this.isStepOpen && this.step());
  }

  private step(): void {
    const { now } = this.clock;
    const moment = this.moment;
    this.isStepOpen = false;
    if (this.isOver || (moment && moment.atMs !== now)) return;
    const count = (this.steps.get(now) ?? 0) + 1;
    this.steps.set(now, count);
    if (moment?.step === (now > 0 ? count - 1 : count)) this.stop();
  }

  private stop(): void {
    if (this.hasStopped) return;
    const shutdown = this.shutdown;
    const { forceAfterMs } = this.moment as Moment;
    this.hasStopped = true;
    this.items.isStopping = true;
    if (forceAfterMs === 0) return shutdown.force();
    if (forceAfterMs) setTimeout(() => shutdown.force(), forceAfterMs);
    this.stages.isRequesting = true;
    shutdown.request();
    this.stages.isRequesting = false;
  }

  private watch(): void {
    const clock = this.clock;
    this.scope.watch({
      hears: 'everything',
      expects: (answers) => {
        answers.onAnswer = (item, outcome) => {
          if (outcome === 'done') this.acknowledged.push({ frame: clock.now, item });
        };
      },
      requested: () => (this.deadline = clock.now + this.scope.limits.graceMs),
      aborted: () => {
        this.deadline = clock.now;
        this.deadlineHints = deadlineHints(this.stages, clock.now, this.scope.graceMs);
        this.isHeldByMain = [...this.scope.walk()].every(
          ([{ kind }, name]) => name === 'main' || kind === 'source',
        );
      },
      problem: ({ kind, name }) => {
        const isAtDeadline = clock.now >= this.deadline;
        if (kind === 'producer' && isAtDeadline && this.isIdle()) this.leakedHandles.push(name);
      },
      stopped: (report) => {
        if (this.isOver) return;
        this.report = report;
        this.stoppedAt = clock.now;
        this.timersAtEnd = clock.pending;
        this.strayStages = this.stages.stages.filter((stage) => {
          const { queued, running } = stage.counts;
          return queued + running > 0 && !this.stages.hasJoined(stage);
        });
      },
    });
  }

  private isIdle(): boolean {
    const { queued, running } = this.shutdown.snapshot().totals;
    const { now, pending } = this.clock;
    return queued + running === 0 && pending.every(({ callAt }) => callAt <= now);
  }
}
