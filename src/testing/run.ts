/*
 * One run of a sweep: a fresh pipeline, stopped at one moment. It only records; `verdict.ts` judges.
 *
 * Invariants:
 * - Steps are counted alike in every run, so a moment found in one names the same place in another.
 * - The stop never comes in the middle of synchronous code, where no signal could come either.
 */
import type { ObservableInput, Subscription } from 'rxjs';
import { after, type After } from '../support/clock.js';
import type { Entry } from '../engine/entry.js';
import type { StageView } from '../engine/faces.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Scope } from '../shutdown/scope.js';
import { Shutdown, shutdownOptionsOf, type ShutdownOptions } from '../shutdown/shutdown.js';
import { Clues } from './clues.js';
import type { Moment } from './moment.js';
import { pipelineOf } from './pipeline-of.js';
import { Sightings, type IdOf, type Probe } from './probe.js';
import type { Failure, PendingTimer, VirtualClock } from './virtual-clock.js';

export type Build = (context: {
  shutdown: Shutdown;
  probe: Probe;
}) => ObservableInput<unknown> | void;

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

export class Run {
  readonly sightings: Sightings;
  readonly clues: Clues;
  /** How many steps each millisecond had, of those in which anything happened. */
  readonly steps = new Map<number, number>();
  /** How the returned pipeline ended. Without one, there is nothing to wait for. */
  end: { frame: number; failure?: Failure } | undefined;
  hasPipeline = false;
  report: ShutdownReport | undefined;
  /** When the grace period ended, or would have. */
  deadline = Infinity;
  stoppedAt = 0;
  /** It was cut off for having too many events. */
  isEndless = false;
  /** What a timer threw, as RxJS's do for an error that nobody handles. */
  unhandled: Failure | undefined;
  /** The items that stages abandoned in direct response to the request. */
  readonly cutOff: unknown[] = [];
  /** The handles that were open at the deadline, with no item or timer left to wait for. */
  readonly leakedHandles: string[] = [];
  /** The errors of sources and handlers, as the stages saw them. */
  readonly stageErrors = new Set<unknown>();
  leftTimers: PendingTimer[] = [];
  leftSubscriptions = 0;
  private readonly clock: VirtualClock;
  private readonly shutdown: Shutdown;
  private readonly scope: Scope;
  /** When each item was abandoned that no `onAbandon` takes. It counts only if the report has it. */
  private readonly dueInReport = new Map<unknown, number>();
  private moment: Moment | undefined;
  private subscription: Subscription | undefined;
  private eventsLeft = MAX_EVENTS;
  private isStepOpen = false;
  private isRequesting = false;
  private hasStopped = false;
  private isOver = false;

  constructor(clock: VirtualClock, options: ShutdownOptions & { idOf?: IdOf }) {
    clock.reset();
    this.clock = clock;
    this.shutdown = new Shutdown(shutdownOptionsOf(options));
    this.scope = scopeOf(this.shutdown);
    this.scope.useTimers(afterUnlessQuiet);
    this.sightings = new Sightings(
      () => clock.now,
      () => this.probed(),
      options.idOf,
    );
    this.clues = new Clues(this.scope, this.sightings);
    this.watch();
  }

  /** Lets the pipeline run unstopped, to learn its `steps`. */
  async explore(build: Build, horizonMs: number | undefined): Promise<void> {
    await this.within(async () => {
      this.start(build);
      const isAlive = (): boolean =>
        this.hasPipeline ? !this.end || this.scope.walk().next().done === false : !this.report;
      await this.clock.run(horizonMs, (failure) => this.fired(failure) && isAlive());
    });
  }

  async stopAt(build: Build, moment: Moment): Promise<void> {
    const { graceMs, cleanupMs } = this.scope.limits;
    const fired = (failure?: Failure): boolean => this.fired(failure);
    this.moment = moment;
    this.eventsLeft = MAX_EVENTS_IN_ALL;
    await this.within(async () => {
      // As the first timer of its millisecond, this is step 0.
      if (moment.atMs > 0) setTimeout(() => {}, moment.atMs);
      this.start(build);
      if (!this.isEndless) await this.clock.run(moment.atMs, fired);
      this.stop();
      if (!this.isEndless) await this.clock.run(moment.atMs + graceMs + cleanupMs, fired);
    });
  }

  /** Afterwards nothing is recorded, and nothing of this run is left to disturb the next. */
  private async within(play: () => Promise<void>): Promise<void> {
    try {
      await play();
    } catch (error) {
      if (!this.isEndless) throw error;
    } finally {
      this.leftTimers = this.clock.pending;
      this.leftSubscriptions = this.sightings.subscriptions;
      this.isOver = true;
      this.subscription?.unsubscribe();
      if (!this.report) this.shutdown.force();
    }
    if (this.report) return;
    const { cleanupMs } = this.scope.limits;
    await this.clock.run(this.clock.now + cleanupMs, () => this.shutdown.state !== 'stopped');
  }

  private start(build: Build): void {
    this.isStepOpen = true;
    const pipeline = pipelineOf(
      build({ shutdown: this.shutdown, probe: this.sightings.probe }),
      this.scope,
    );
    if (this.moment?.atMs === 0 && this.moment.step === 0) this.stop();
    this.hasPipeline = pipeline !== undefined;
    const end = (failure?: Failure): void => void (this.end = { frame: this.clock.now, failure });
    this.subscription = pipeline?.subscribe({
      complete: end,
      error: (error: unknown) => end({ error }),
    });
    this.step();
  }

  private fired(failure: Failure | undefined): boolean {
    this.unhandled ??= failure;
    this.step();
    if (--this.eventsLeft < 0) this.isEndless = true;
    return !this.isEndless;
  }

  private probed(): void {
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
    if (forceAfterMs === 0) return shutdown.force();
    if (forceAfterMs) setTimeout(() => shutdown.force(), forceAfterMs);
    this.isRequesting = true;
    shutdown.request();
    this.isRequesting = false;
  }

  private watch(): void {
    const clock = this.clock;
    this.scope.watch({
      hears: 'everything',
      adopted: (stage) => this.watchStage(stage),
      requested: () => (this.deadline = clock.now + this.scope.limits.graceMs),
      aborted: () => (this.deadline = clock.now),
      problem: ({ kind, name }) => {
        const isAtDeadline = clock.now >= this.deadline;
        if (kind === 'producer' && isAtDeadline && this.isIdle()) this.leakedHandles.push(name);
      },
      stopped: (report) => {
        if (this.isOver) return;
        this.report = report;
        this.stoppedAt = clock.now;
        for (const { item } of report.stages.flatMap((stage) => stage.abandonedItems)) {
          const frame = this.dueInReport.get(item);
          if (frame !== undefined) this.sightings.add('handed back', item, frame);
        }
      },
    });
  }

  private isIdle(): boolean {
    const { queued, running } = this.shutdown.snapshot().totals;
    const { now, pending } = this.clock;
    return queued + running === 0 && pending.every(({ callAt }) => callAt <= now);
  }

  private watchStage(stage: StageView): void {
    const { sightings } = this;
    const running = new Set<Entry<unknown>>();
    let interrupted: Set<Entry<unknown>> | undefined;
    let newest: Entry<unknown> | undefined;
    stage.watch({
      ended: () => stage.errors.forEach((error) => this.stageErrors.add(error)),
      accepted: (entry) => {
        newest = entry;
        sightings.accepted(stage, entry.item);
      },
      started: (entry) => {
        running.add(entry);
        sightings.moveOn();
      },
      changed: () => {
        sightings.moveOn();
        interrupted = stage.isHandingBack ? withoutConsumer(running, stage) : undefined;
      },
      settled: (entry, outcome, error) => {
        const { item } = entry;
        const isLate = stage.isAborted || interrupted?.has(entry);
        running.delete(entry);
        if (outcome === 'dropped') {
          // Only a cancellation has a reason. One that the request causes is work lost to the stop.
          const isMeant = error === undefined ? replaces(newest, entry) : !this.isRequesting;
          if (isMeant) sightings.add('dropped', item);
          return;
        }
        sightings.moveOn();
        if (outcome === 'completed' && isLate) sightings.add('late', item);
        if (outcome === 'failed') {
          sightings.add('failed', item);
          this.stageErrors.add(error);
        }
        if (outcome !== 'abandoned') return;
        if (this.isRequesting) this.cutOff.push(item);
        if (stage.hasOnAbandon) sightings.add('handed back', item);
        else this.dueInReport.set(item, this.clock.now);
      },
    });
  }
}

/** Whether `latestBy`, and not an overflow, is why an entry was dropped. */
function replaces(newest: Entry<unknown> | undefined, dropped: Entry<unknown>): boolean {
  const key = dropped.label?.latestKey;
  return key !== undefined && newest !== dropped && Object.is(newest?.label?.latestKey, key);
}

/** The running items whose consumer has left, so that their results will go nowhere. */
function withoutConsumer<T>(running: Set<Entry<T>>, stage: StageView<T>): Set<Entry<T>> {
  const rest = new Set(running);
  for (const slot of stage.consumers.flatMap(({ tasks }) => tasks)) {
    for (let entry = slot.entries; entry; entry = entry.next) rest.delete(entry);
  }
  return rest;
}
