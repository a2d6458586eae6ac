/*
 * The order of stopping: running, draining through the phases, perhaps aborting, stopped.
 *
 * Invariants:
 * - Every phase is entered once and in order, and every hook and deferred close is called, however
 *   the shutdown goes. An abort only shortens the waits.
 * - A phase ends when its members, and its children's, have left. A following child enters no phase
 *   before its parent.
 * - Nothing advances while `hold` runs, so user code may call back in at any point.
 */
import { Subscription, noop, type Observable, type Unsubscribable } from 'rxjs';
import { deadline, now } from '../support/clock.js';
import { publishing } from '../engine/stage-subscriber.js';
import { currentSlice } from '../engine/time-slice.js';
import { DrainTimeoutError } from '../support/errors.js';
import { awaitable } from '../support/user-code.js';
import { Hooks, type Hook } from './hooks.js';
import { Latch } from './latch.js';
import { abortAll, giveUpAllButHandBacks, type Member } from './member.js';
import { CONSUMERS, PHASES, RESOURCES, type Phase } from './phases.js';
import type { ShutdownReport } from './report.js';
import type { Sequenced } from './sequenced.js';
import { Task } from './task.js';

/** `'aborting'` is the clean-up window after the deadline or a `force`. */
export type ShutdownState = 'running' | 'draining' | 'aborting' | 'stopped';

type SequenceOwner = Sequenced<Sequence>;

export class Sequence {
  state: ShutdownState = 'running';
  /** The current phase's place in `PHASES`. */
  index = -1;
  /** When the current state's time is up. */
  endsAt = 0;
  readonly requested = new Latch<unknown>();
  readonly forced = new Latch<unknown>();
  readonly stopped = new Latch<ShutdownReport>();
  private readonly phases = PHASES.map(() => ({ began: new Latch<void>(), hooks: new Hooks() }));
  private readonly deferred = new Hooks();
  private readonly timers = new Subscription();
  private readonly enteredAt: number[] = [];
  private race: Unsubscribable | undefined;
  private phaseTimer: Unsubscribable | undefined;
  private outcome: ShutdownReport['outcome'] = 'drained';
  private reason: unknown;
  private requestedAt = 0;
  private abortError: Error | undefined;
  /** The phases up to this one take no more members. */
  private cutThrough = -1;
  /** The children that were last seen at work. While one still is, the others need no look. */
  private laggards: SequenceOwner[] = [];
  private following = false;
  private holds = 0;

  constructor(private readonly scope: SequenceOwner) {}

  /** Whether it is too late for work to join a phase. */
  isOver(phase: Phase): boolean {
    return PHASES.indexOf(phase) <= Math.max(this.index - 1, this.cutThrough);
  }

  request(reason: unknown, following = false): void {
    if (this.state !== 'running') return;
    const { scope } = this;
    const { graceMs } = scope.limits;
    this.state = 'draining';
    this.reason = reason;
    this.following = following;
    this.requestedAt = now();
    this.endsAt = this.requestedAt + graceMs;
    scope.beginStop();
    this.timers.add((this.race = currentSlice().race(graceMs)));
    this.timers.add(deadline(scope.after, graceMs, () => this.expire()));
    this.hold(() => {
      scope.tell((watcher) => watcher.requested?.(reason));
      this.requested.fire(reason);
      this.notify();
      for (const child of scope.children) child.sequence.request(reason, true);
    });
  }

  /** Ends the grace period. The request is made first, if it has not been. */
  abort(outcome: ShutdownReport['outcome'], error: Error, reason: unknown): void {
    if (this.abortError || this.state === 'stopped') return;
    this.following = false;
    this.hold(() => {
      this.halt(error);
      this.request(reason);
      this.cutShort(outcome, error, reason);
    });
  }

  /** Makes a new child of a parent that has begun to stop catch up with it. */
  follow(parent: Sequence): void {
    if (parent.state === 'running') return;
    this.hold(() => {
      this.request(parent.reason, parent.state !== 'stopped');
      if (parent.abortError) this.cutShort(parent.outcome, parent.abortError, parent.reason);
    });
  }

  began$(phase: Phase): Observable<void> {
    return this.phase(phase).began.event$;
  }

  /** @returns The hook's remover. */
  on(phase: Phase, hook: Hook): () => void {
    if (this.index < PHASES.indexOf(phase)) return this.phase(phase).hooks.add(hook);
    this.runHook(hook, 'hook', phase);
    return noop;
  }

  /** @returns The hook's remover. */
  defer(close: Hook): () => void {
    if (this.state !== 'stopped') return this.deferred.add(close);
    this.runHook(close, 'resource', 'resources');
    return noop;
  }

  /** Moves on as far as it can, and lets the parent do the same. */
  advance(): void {
    if (this.holds > 0 || this.state === 'running') return;
    this.holds++;
    publishing(undefined, () => {
      while (this.step() || this.scope.review());
    });
    this.holds--;
    this.scope.parent?.sequence.advance();
  }

  private phase(phase: Phase): Sequence['phases'][number] {
    return this.phases[PHASES.indexOf(phase)] as Sequence['phases'][number];
  }

  private runHook(hook: Hook, kind: 'hook' | 'resource', phase: Phase): void {
    const abortedWith = phase === 'resources' ? undefined : this.abortError;
    const task = new Task(this.scope, kind, hook.name, phase);
    task.start((signal) => awaitable(hook.run(signal)), abortedWith);
  }

  private hold(work: () => void): void {
    this.holds++;
    publishing(undefined, work);
    this.holds--;
    this.advance();
  }

  private step(): boolean {
    const { state, index } = this;
    const parent = this.following ? this.scope.parent?.sequence : undefined;
    // Asked first, because `hasFinished` looks at every child once none of them lags.
    const waitsForParent = index < RESOURCES && parent && parent.index <= index;
    if (state === 'stopped' || waitsForParent || !this.hasFinished(index)) return false;
    if (index < RESOURCES) this.enterNext();
    else if (!this.closeNext()) this.stop();
    return true;
  }

  private hasFinished(index: number): boolean {
    if (this.index !== index) return this.index > index;
    if (this.scope.open.some((members, phase) => phase <= index && members.size > 0)) return false;
    const { children } = this.scope;
    if (index === RESOURCES) return children.size === 0;
    const lags = ({ sequence }: SequenceOwner): boolean =>
      sequence.holds > 0 || !sequence.hasFinished(index);
    while (this.laggards.length > 0 && !lags(this.laggards.at(-1) as SequenceOwner))
      this.laggards.pop();
    if (this.laggards.length === 0) this.laggards = [...children].filter(lags);
    return this.laggards.length === 0;
  }

  private enterNext(): void {
    const { scope } = this;
    const index = ++this.index;
    const phase = PHASES[index] as Phase;
    const { began, hooks } = this.phase(phase);
    const limitMs = scope.limits.phaseLimitsMs[phase];
    this.enteredAt.push(now());
    this.phaseTimer?.unsubscribe();
    if (limitMs !== undefined && this.state === 'draining') {
      const cut = (): void => this.cutPhase(index, new DrainTimeoutError(limitMs));
      this.phaseTimer = deadline(scope.after, limitMs, cut);
    }
    scope.tell((watcher) => watcher.entered?.(phase));
    began.fire();
    for (let hook; (hook = hooks.takeFirst());) this.runHook(hook, 'hook', phase);
    this.notify();
    for (const child of scope.children) child.sequence.advance();
  }

  private closeNext(): boolean {
    const last = this.deferred.takeLast();
    if (!last) return false;
    this.runHook(last, 'resource', 'resources');
    return true;
  }

  private notify(): void {
    for (const { stage } of this.scope.members) stage?.notice();
  }

  private cutPhase(index: number, error: Error): void {
    if (this.index !== index || this.state !== 'draining') return;
    const members = [...(this.scope.open[index] ?? [])];
    this.cutThrough = index;
    if (members.some(({ stage, answers }) => stage ?? answers)) this.outcome = 'timed-out';
    this.hold(() => {
      for (const member of members) member.halt?.(error);
      abortAll(members, error);
      giveUpAllButHandBacks(members.filter(({ kind }) => kind !== 'source'));
      // The abort may yet bring an item out of a source.
      this.letSettle(members.filter(({ kind }) => kind === 'source'));
      for (const { sequence } of this.scope.children) {
        // One that stops alone, and lags behind, would hold the phase open.
        if (sequence.index < index) sequence.abort('timed-out', error, error);
        else sequence.cutPhase(index, error);
      }
      if (index === RESOURCES) this.stopNow();
    });
  }

  private expire(): void {
    if (this.abortError) return;
    const error = new DrainTimeoutError(this.scope.limits.graceMs);
    const open = [...this.scope.walk()];
    const onlyIdleSources = open.length > 0 && open.every(([{ kind }]) => kind === 'source');
    this.abort(onlyIdleSources ? this.outcome : 'timed-out', error, error);
  }

  private halt(error: Error): void {
    if (this.abortError) return;
    this.scope.beginStop();
    for (const member of this.scope.members) member.halt?.(error);
    for (const child of this.scope.children) child.sequence.halt(error);
  }

  private cutShort(outcome: ShutdownReport['outcome'], error: Error, reason: unknown): void {
    if (this.abortError || this.state === 'stopped') return;
    const { scope } = this;
    this.state = 'aborting';
    this.race?.unsubscribe();
    this.outcome = outcome;
    this.abortError = error;
    this.cutThrough = Math.max(this.cutThrough, CONSUMERS);
    this.endsAt = now() + scope.limits.cleanupMs;
    this.hold(() => {
      scope.tell((watcher) => watcher.aborted?.(error));
      abortAll(scope.members, error);
      for (const { sequence } of scope.children) {
        sequence.request(this.reason, true);
        sequence.cutShort(outcome, error, reason);
      }
      this.forced.fire(reason);
      while (this.index < CONSUMERS) this.enterNext();
      this.letSettle(scope.members);
      this.timers.add(scope.after(Math.max(0, this.endsAt - now()), () => this.stopNow()));
    });
  }

  private letSettle(interrupted: Member[]): void {
    const settled = (): void => this.hold(() => giveUpAllButHandBacks(interrupted));
    this.timers.add(deadline(this.scope.after, this.scope.settleMs, settled));
  }

  /** The clean-up window has closed. What has not been called yet is called, but not waited for. */
  private stopNow(): void {
    if (this.state === 'stopped') return;
    const giveUp = (): void => {
      for (const member of this.scope.members) member.giveUp();
    };
    this.hold(() => {
      for (const child of this.scope.children) child.sequence.stopNow();
      giveUp();
      while (this.index < RESOURCES) this.enterNext();
      while (this.closeNext());
      giveUp();
      this.stop();
    });
  }

  private stop(): void {
    const { scope } = this;
    const end = now();
    this.state = 'stopped';
    this.cutThrough = RESOURCES;
    this.timers.unsubscribe();
    this.phaseTimer?.unsubscribe();
    scope.leaveParent();
    const parent = scope.parent?.sequence;
    if (parent?.state === 'draining' && this.outcome === 'timed-out') parent.outcome = 'timed-out';
    const report: ShutdownReport = {
      outcome: this.outcome,
      ...scope.tally.conclude(this.outcome === 'drained', this.reason),
      reason: this.reason,
      durationMs: end - this.requestedAt,
      phases: PHASES.map((name, index) => ({
        name,
        durationMs: (this.enteredAt[index + 1] ?? end) - (this.enteredAt[index] ?? end),
      })),
    };
    scope.conclude(report);
    this.stopped.fire(report);
  }
}
