/*
 * The tree behind `Shutdown`: who is waited for, and what is known of those who have ended. The
 * order of stopping is in `sequence.ts`.
 *
 * Invariants:
 * - A member is in its scope from `join` to `leave`, and a child until it has stopped. Neither is
 *   held afterwards, so a long-lived scope does not grow.
 * - Stopping flows down the tree only. Counts, problems and warnings flow up, as they happen.
 */
import { map, type Observable, type Unsubscribable } from 'rxjs';
import { after, deadline, now, type After } from '../support/clock.js';
import type { Stoppable } from '../engine/interfaces.js';
import type { AckSourceView, Supervisor } from '../engine/supervisor.js';
import type { Abandoned } from '../engine/abandoned.js';
import { noCounts } from '../engine/ledger.js';
import { DrainAbortedError, ItemsHeldError } from '../support/errors.js';
import { guard, reportUnhandled } from '../support/user-code.js';
import { printWarning, type Warning } from '../support/warning.js';
import { FollowUps } from './follow-ups.js';
import type { Member } from './member.js';
import { CONSUMERS, PHASES } from './phases.js';
import type { Problem, ShutdownReport } from './report.js';
import { Sequence } from './sequence.js';
import type { Limits, Sequenced, SequenceWatcher } from './sequenced.js';
import { stageMember, stageReport } from './stage-member.js';
import { Tally, addItems } from './tally.js';
import { isToldAtOnce, printFailure, printReport } from './unheard.js';

/** Observes a scope. With the `StageWatcher`s that it attaches, this is all the seam there is. */
export interface ScopeWatcher extends SequenceWatcher {
  /** What it tells the user of, in this scope and its descendants, so that it need not be printed. */
  readonly hears?: 'failures' | 'everything';
  /** A stage of this scope or of a descendant, with its name as the report gives it. */
  adopted?(stage: Stoppable, name: string): void;
  /** The same, for a source whose items want answers. */
  expects?(answers: AckSourceView, name: string): void;
  /** A member of this scope or of a descendant. */
  joined?(member: Member): void;
  left?(member: Member): void;
  problem?(problem: Problem): void;
  /**
   * Shows a warning. Only the nearest scope that has such a watcher is told.
   *
   * @param child - The path of the descendant that gave it, or `''`.
   */
  advised?(warning: Warning, child: string): void;
  /** Another watcher threw. */
  warned?(error: unknown): void;
}

export class Scope implements Supervisor, Sequenced<Sequence> {
  readonly sequence: Sequence;
  readonly tally = new Tally();
  readonly children = new Set<Scope>();
  /** The open members, by phase. */
  readonly open = PHASES.map(() => new Set<Member>());
  /** Of a root: its host has gone, and with it whoever could take a stream's error. */
  isOrphaned = false;
  sparedSteps: number;
  private readonly stages = new Map<object, Member>();
  private readonly watchers = new Set<ScopeWatcher>();
  /** The timers of `giveUpSoon`. */
  private readonly countdowns = new Map<Member, Unsubscribable>();
  private startTimer: After;
  private ownFollowUps: FollowUps | undefined;

  constructor(
    readonly limits: Limits,
    readonly name = '',
    readonly parent?: Scope,
  ) {
    this.startTimer = parent?.after ?? after;
    this.sparedSteps = parent?.sparedSteps ?? 0;
    this.sequence = new Sequence(this);
    parent?.children.add(this);
  }

  get after(): After {
    return this.startTimer;
  }

  get root(): Scope {
    return this.parent?.root ?? this;
  }

  get endsQuietly(): boolean {
    return this.root.isOrphaned;
  }

  get graceMs(): number {
    return this.limits.graceMs;
  }

  get isStopping(): boolean {
    return this.sequence.state !== 'running';
  }

  get isPastProducers(): boolean {
    return this.sequence.isOver('producers');
  }

  get isPastConsumers(): boolean {
    return this.sequence.isOver('consumers');
  }

  /** Those of the whole tree that stops with it. */
  get followUps(): FollowUps {
    if (this.parent?.isStopping) return this.parent.followUps;
    return (this.ownFollowUps ??= new FollowUps(this));
  }

  /** A parent that is stopping waits for its child, so it lends no more time than it has. */
  get settleMs(): number {
    const { limits, parent } = this;
    const ownMs = Math.floor(limits.cleanupMs / 2);
    return !parent || parent.sequence.state === 'running'
      ? ownMs
      : Math.min(ownMs, parent.settleMs);
  }

  get deadline$(): Observable<number> {
    const { sequence } = this;
    return sequence.requested.event$.pipe(map(() => Math.max(0, sequence.endsAt - now())));
  }

  get members(): Member[] {
    // A stop asks this a dozen times of every scope, and `flatMap` would be most of its cost.
    const all = [];
    for (const members of this.open) for (const member of members) all.push(member);
    return all;
  }

  /** How many members and descendants are open. */
  get size(): number {
    let size = this.members.length;
    for (const child of this.children) size += 1 + child.size;
    return size;
  }

  /** Children and stages that are made later take it over. */
  useTimers(after: After): void {
    this.startTimer = after;
  }

  beginStop(): void {
    this.tally.beginStop(() => this.troubledStages(new Map()));
  }

  /** Whether `error` is how a `requestedSignal`, this scope's or an ancestor's, ends a wait. */
  isRequest(error: unknown): boolean {
    return this.sequence.requested.isAbort(error) || (this.parent?.isRequest(error) ?? false);
  }

  review(): boolean {
    return this.ownFollowUps?.review() ?? false;
  }

  conclude(report: ShutdownReport): void {
    this.tell((watcher) => watcher.stopped?.(report));
    // A parent that is stopping has the same trouble in its own report.
    if (this.parent?.isStopping || this.isHeard('everything')) return;
    const hearsFailures = this.isHeard('failures');
    printReport(report, (each) => (hearsFailures ? each.state === 'failed' : isToldAtOnce(each)));
  }

  leaveParent(): void {
    this.parent?.children.delete(this);
  }

  join(member: Member): void {
    this.open[PHASES.indexOf(member.phase)]?.add(member);
    this.upwards('', (scope) => scope.tell((watcher) => watcher.joined?.(member)));
  }

  leave(member: Member): void {
    if (!this.open[PHASES.indexOf(member.phase)]?.delete(member)) return;
    this.countdowns.get(member)?.unsubscribe();
    this.countdowns.delete(member);
    this.upwards('', (scope) => scope.tell((watcher) => watcher.left?.(member)));
    this.sequence.advance();
  }

  /** Joins work that cannot be aborted to the `consumers` phase, which must still be open. */
  waitFor(kind: Problem['kind'], name: string): Member {
    const giveUp = (): void => {
      if (!this.open[CONSUMERS]?.has(member)) return;
      this.addProblem({ kind, name, state: 'open' });
      this.leave(member);
    };
    const member: Member = { kind, name, phase: 'consumers', giveUp };
    this.join(member);
    return member;
  }

  /** Gives a member of `waitFor` the time to settle, and then gives up on it, unless it has left. */
  giveUpSoon(member: Member, limitMs = this.settleMs): void {
    if (!this.open[CONSUMERS]?.has(member) || this.countdowns.has(member)) return;
    this.countdowns.set(
      member,
      deadline(this.after, limitMs, () => member.giveUp()),
    );
  }

  awaitOperator(name: string, abort: (error: Error) => void): () => void {
    const fail = (error: Error): void => guard(() => abort(error));
    const giveUp = (): void => {
      fail(new DrainAbortedError('the shutdown is past its consumers'));
      this.leave(member);
    };
    const member: Member = { kind: 'operator', name, phase: 'consumers', abort: fail, giveUp };
    // Even past the deadline, since `observeOn` takes a moment to pass the abort on.
    if (this.sequence.index <= CONSUMERS) this.join(member);
    return () => this.leave(member);
  }

  /** Keeps an item that a source had read, and that no stage has taken. */
  keepUnsent(source: string, item: Abandoned<unknown>): void {
    const counts = { ...noCounts(), accepted: 1, abandoned: 1 };
    const report = {
      ...counts,
      abandonedItems: [item],
      handedBack: true,
      errors: [],
      openPermits: 0,
    };
    this.upwards(source, ({ tally }, name) => tally.addStage(item, { ...report, name }, true, 1));
  }

  awaitAnswers(answers: AckSourceView): () => void {
    const abort = (error: Error): void => {
      answers.abort(error);
      // A phase's limit cuts off no answer. The last quarter of `cleanupMs` is left for resources.
      if (this.sequence.state === 'aborting')
        this.giveUpSoon(member, Math.ceil(this.settleMs * 1.5));
    };
    const name = `${answers.name}/acknowledgements`;
    const giveUp = (): void => answers.giveUp();
    const member: Member = { kind: 'stage', name, phase: 'consumers', answers, abort, giveUp };
    if (!this.isPastConsumers) this.join(member);
    this.upwards(answers.name, (scope, path) =>
      scope.tell((each) => each.expects?.(answers, path)),
    );
    return () => {
      this.upwards(answers.name, ({ tally }, path) => addItems(tally.items, path, answers.items));
      this.leave(member);
    };
  }

  awaitGate(): () => void {
    return this.followUps.expectItem();
  }

  reportHeld(name: string, count: number): void {
    this.addProblem({ kind: 'operator', name, state: 'aborted', error: new ItemsHeldError(count) });
  }

  adopt(stage: Stoppable): void {
    const member = stageMember(this, stage);
    this.stages.set(stage, member);
    this.join(member);
    this.upwards(stage.name, (scope, name) =>
      scope.tell((watcher) => watcher.adopted?.(stage, name)),
    );
  }

  release(stage: Stoppable): void {
    const report = stageReport(stage);
    const { count } = stage.leftovers;
    const failed =
      stage.errors.length > 0 || stage.leftovers.reported.some(({ state }) => state === 'failed');
    const leftSomething = failed || stage.leftovers.untaken.length > 0;
    this.upwards(stage.name, ({ tally }, name) =>
      tally.addStage(stage, { ...report, name }, leftSomething, count),
    );
    const member = this.stages.get(stage);
    this.stages.delete(stage);
    if (member) this.leave(member);
  }

  report(name: string, error: unknown): void {
    this.addProblem({ kind: 'callback', name, state: 'failed', error });
  }

  reportOpen(name: string): void {
    this.addProblem({ kind: 'callback', name, state: 'open' });
  }

  advise(warning: Warning): void {
    let isShown = false as boolean;
    this.upwards('', (scope, path) => {
      const child = path.slice(0, -1);
      scope.tally.warnings.add(warning, child);
      if (isShown) return;
      scope.tell((watcher) => {
        isShown ||= watcher.advised !== undefined;
        watcher.advised?.(warning, child);
      });
    });
    try {
      if (!isShown) printWarning(warning);
    } catch (error) {
      this.warn(error);
    }
  }

  warn(error: unknown): void {
    this.upwards('', (scope) => scope.tell((watcher) => watcher.warned?.(error), false));
  }

  addProblem(problem: Problem): void {
    let isReported = false as boolean;
    this.upwards(problem.name, (scope, name) => {
      isReported ||= scope.sequence.state !== 'stopped';
      scope.tally.addProblem({ ...problem, name });
      scope.tell((watcher) => watcher.problem?.({ ...problem, name }));
    });
    if (!isReported && problem.state === 'failed') reportUnhandled(problem.error);
    else if (isToldAtOnce(problem) && !this.isHeard('failures')) printFailure(problem);
  }

  /** The watcher first hears of the stages that are there already. @returns Its remover. */
  watch(watcher: ScopeWatcher): () => void {
    this.watchers.add(watcher);
    for (const [{ stage, answers }, name] of this.walk()) {
      if (stage) watcher.adopted?.(stage, name);
      if (answers) watcher.expects?.(answers, name.slice(0, name.lastIndexOf('/')));
    }
    return () => this.watchers.delete(watcher);
  }

  tell(event: (watcher: ScopeWatcher) => void, warn = true): void {
    for (const watcher of this.watchers) {
      try {
        event(watcher);
      } catch (error) {
        if (warn) this.warn(error);
      }
    }
  }

  /** The open members of this scope and its descendants, with their names as seen from here. */
  *walk(prefix = ''): Generator<[Member, string]> {
    for (const member of this.members) yield [member, prefix + member.name];
    for (const child of this.children) yield* child.walk(`${prefix}${child.name}/`);
  }

  private isHeard(what: ScopeWatcher['hears']): boolean {
    for (const { hears } of this.watchers)
      if (hears === what || hears === 'everything') return true;
    return this.parent?.isHeard(what) ?? false;
  }

  /** The open stages, of descendants too, that have handed back items, and how many. */
  private troubledStages(found: Map<object, number>): Map<object, number> {
    for (const { stage } of this.stages.values()) {
      if (stage?.leftovers.count) found.set(stage, stage.leftovers.count);
    }
    for (const child of this.children) child.troubledStages(found);
    return found;
  }

  private upwards(name: string, visit: (scope: Scope, name: string) => void): void {
    visit(this, name);
    if (this.parent) this.parent.upwards(`${this.name}/${name}`, visit);
  }
}
