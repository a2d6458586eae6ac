/*
 * Fits a tree of shutdowns into an Angular application: its timers, its stability and its errors.
 *
 * Invariants:
 * - One pending task is held exactly while something in the tree is under way. Queued items count
 *   only while a timer is armed that may start them (a linger, a rate limit, a yield). Otherwise a
 *   paused queue, or a batch that never fills, would hold up server rendering for ever.
 * - Timers wait outside Angular's zone. One that was set inside goes back in, but only to reach user
 *   code, which thus runs in the zone in which it would run under stock RxJS.
 * - On a server, and in a test, no work outlives the application, whose services are gone with it.
 */
import * as angular from '@angular/core';
import {
  EnvironmentInjector,
  ErrorHandler,
  InjectionToken,
  NgZone,
  DestroyRef,
  PLATFORM_ID,
  inject,
  type Injector,
} from '@angular/core';
import { Subscription } from 'rxjs';
import type { After } from '../support/clock.js';
import type { StageView } from '../engine/interfaces.js';
import { DrainAbortedError } from '../support/errors.js';
import { reportUnhandled } from '../support/user-code.js';
import { formatReport } from '../shutdown/format-report.js';
import type { ShutdownReport, StageReport } from '../shutdown/report.js';
import type { Scope } from '../shutdown/scope.js';

/** It outlives a route's injector, and with it the drain that its end starts. */
const APPLICATION_INJECTOR = new InjectionToken('rx-drain: the root injector', {
  factory: () => inject(EnvironmentInjector),
});

export const IS_TEST = new InjectionToken<boolean>('rx-drain: in a test', { factory: () => false });

/** More than a test answers by hand. An endless source still has to yield in the end. */
const TEST_STEPS = 10_000;

const hosts = new WeakMap<Scope, AngularHost>();

export function findHost(scope: Scope | undefined): AngularHost | undefined {
  return scope && (hosts.get(scope) ?? findHost(scope.parent));
}

/** The host of the scope's tree. If there is none, the scope must be new, and becomes its root. */
export function hostOf(scope: Scope, injector: Injector): AngularHost {
  const host = findHost(scope) ?? new AngularHost(scope, injector.get(EnvironmentInjector));
  hosts.set(scope, host);
  return host;
}

export class AngularHost {
  /** The running shields, the scopes that are stopping, and the waits for a time slice. */
  readonly #underWay = new Set<object>();
  /** The stages that hold items. */
  readonly #loaded = new Set<StageView>();
  readonly #injector: EnvironmentInjector;
  readonly #application: EnvironmentInjector;
  readonly #root: Scope;
  readonly #isTest: boolean;
  readonly #endsWithApplication: boolean;
  #errorHandler: ErrorHandler | null = null;
  #timers = 0;
  #finishTask: (() => void) | undefined;

  constructor(root: Scope, injector: EnvironmentInjector) {
    this.#injector = injector;
    this.#application = injector.get(APPLICATION_INJECTOR);
    this.#root = root;
    this.#isTest = injector.get(IS_TEST);
    if (this.#isTest) root.sparedSteps = TEST_STEPS;
    this.#endsWithApplication = this.#isTest || injector.get(PLATFORM_ID, null) === 'server';
    // Looked up late, because an `ErrorHandler` may itself inject a queue to send errors through.
    queueMicrotask(() => this.#findErrorHandler());
    const forget = this.#application.get(DestroyRef).onDestroy(() => this.endIfOrphaned());
    root.sequence.stopped.event$.subscribe(() => this.#application.destroyed || forget());
    root.useTimers(this.#outside(injector.get(NgZone), root.after));
    root.watch({
      hears: this.#isTest ? 'everything' : 'failures',
      adopted: (stage) => this.#watch(stage),
      joined: (member) => member.kind === 'shield' && this.#begin(member),
      left: (member) => this.#end(member),
      problem: ({ state, error }) => {
        // Once all have stopped, the scope itself reports it as unhandled.
        if (state === 'failed' && root.sequence.state !== 'stopped') this.#handleError(error);
      },
    });
  }

  /** Keeps the application unstable from a new scope's request to its report, hooks included. */
  awaitDrain(scope: Scope): void {
    scope.sequence.requested.event$.subscribe(() => this.#begin(scope));
    scope.sequence.stopped.event$.subscribe((report) => {
      // A parent that is stopping has the same items in its own report.
      if (!scope.parent?.isStopping) this.#tellOfLeftovers(report);
      this.#end(scope);
    });
  }

  /** Starts nothing more, and hands all back once the destroyed owners have sent their last items. */
  endIfOrphaned(): void {
    const root = this.#root;
    if (!this.#endsWithApplication || !this.#application.destroyed || root.isOrphaned) return;
    const error = new DrainAbortedError('the application was destroyed');
    root.isOrphaned = true;
    for (const [member] of root.walk()) member.halt?.(error);
    queueMicrotask(() => root.sequence.abort('forced', error, 'destroyed'));
  }

  /** A `force` is the application's own doing, and so is the end of a test. */
  #tellOfLeftovers(report: ShutdownReport): void {
    const isCutShort = this.#root.isOrphaned ? !this.#isTest : report.outcome === 'timed-out';
    // A durable queue's items are back in its store.
    const isLeft = ({ name, handedBack }: StageReport): boolean =>
      handedBack && !report.items.some((source) => source.name === name);
    if (!isCutShort || report.drainOk || !report.stages.some(isLeft)) return;
    this.#handleError(new Error(formatReport(report)));
  }

  #outside(zone: NgZone, after: After): After {
    return (when, work, isQuiet) => {
      const wasInside = NgZone.isInAngularZone();
      this.#timers++;
      const timer = new Subscription(() => {
        this.#timers--;
        this.#underWay.delete(timer);
        this.#update();
      });
      // A stage that waits for its next time slice has work to do, if only a source to read.
      if (typeof when !== 'number') this.#begin(timer);
      const fire = (): void => {
        if (wasInside && !isQuiet?.()) zone.run(work);
        else work();
        timer.unsubscribe();
      };
      timer.add(zone.runOutsideAngular(() => after(when, fire)));
      return timer;
    };
  }

  #watch(stage: StageView): void {
    const changed = (): void => {
      if (!stage.isEnded && (isWorking(stage) || stage.counts.queued > 0)) this.#loaded.add(stage);
      else this.#loaded.delete(stage);
      this.#update();
    };
    stage.watch({ changed, ended: changed });
  }

  #begin(work: object): void {
    this.#underWay.add(work);
    this.#update();
  }

  #end(work: object): void {
    if (this.#underWay.delete(work)) this.#update();
  }

  #isBusy(): boolean {
    // A test must wait for an item that is about to start, and then answers its request itself.
    if (this.#isTest) return [...this.#underWay].some((work) => work instanceof Subscription);
    if (this.#underWay.size > 0) return true;
    for (const stage of this.#loaded) if (this.#timers > 0 || isWorking(stage)) return true;
    return false;
  }

  #update(): void {
    const finishTask = this.#finishTask;
    if (this.#isBusy()) this.#finishTask ??= this.#addPendingTask();
    else {
      this.#finishTask = undefined;
      finishTask?.();
    }
  }

  /** Looked up late: in Angular 19 it depends on the `ErrorHandler`, which may inject a queue. */
  #addPendingTask(): (() => void) | undefined {
    if (this.#application.destroyed) return;
    return this.#application.get(angular.PendingTasks).add();
  }

  /** It is kept, since a drain outlives its injector. */
  #findErrorHandler(): ErrorHandler | null {
    if (!this.#injector.destroyed) this.#errorHandler ??= this.#injector.get(ErrorHandler, null);
    return this.#errorHandler;
  }

  #handleError(error: unknown): void {
    const handler = this.#findErrorHandler();
    if (handler) handler.handleError(error);
    else reportUnhandled(error);
  }
}

function isWorking(stage: StageView): boolean {
  return stage.counts.running > 0 || stage.isHandingBack;
}
