/// <reference lib="esnext.disposable" preserve="true" />
import { firstValueFrom, type Observable, type ObservableInput } from 'rxjs';
import { asGate } from '../engine/gate.js';
import {
  checkChoice,
  checkDuration,
  checkKeys,
  checkOptional,
  checkType,
} from '../support/checks.js';
import { DrainAbortedError } from '../support/errors.js';
import { watchSnapshot, whenIdle } from './changes.js';
import type { Hook } from './hooks.js';
import { checkLogger, logTo, type Logger, type TextLogger } from './log.js';
import { PHASES, type Phase } from './phases.js';
import type { ShutdownReport } from './report.js';
import { Scope } from './scope.js';
import { registerScope } from './scopes.js';
import type { Sequence, ShutdownState } from './sequence.js';
import type { Limits } from './sequenced.js';
import { takeSnapshot, type ShutdownSnapshot } from './snapshot.js';
import { Task, type TaskOutcome } from './task.js';

/** The time budget of a shutdown. The defaults fit in Docker's ten seconds. */
export interface ShutdownOptions {
  /** From the request to the deadline, for all phases together. The default is 8,000. */
  graceMs?: number;
  /**
   * After the deadline: up to half for interrupted promises to settle, and the rest for `onAbandon`
   * and resources. The default is 1,000. A resource whose turn has not come by then is closed, but
   * not awaited. Aborting takes processor time too, so raise it for thousands of stages.
   */
  cleanupMs?: number;
  /**
   * A phase that takes longer has its own work aborted and reported, and the next one starts. After
   * the limit of `consumers`, interrupted handlers get half of `cleanupMs`.
   */
  phaseLimitsMs?: Partial<Record<Phase, number>>;
  /** Gets a few structured lines about the shutdown, and any warning, but nothing per item. */
  logger?: Logger | TextLogger;
}

export const SHUTDOWN_OPTIONS = ['graceMs', 'cleanupMs', 'phaseLimitsMs', 'logger'];

/** The options of a `Shutdown`, out of those of something that makes one. */
export function shutdownOptionsOf(options: ShutdownOptions): ShutdownOptions {
  const { graceMs, cleanupMs, phaseLimitsMs, logger } = options;
  return { graceMs, cleanupMs, phaseLimitsMs, logger };
}

/** A stop walks the tree on the call stack. */
const MAX_DEPTH = 256;

export interface SpawnOptions {
  /** The phase that waits for the task. The default is `'consumers'`. */
  phase?: Phase;
  /** Whether its failure requests the shutdown. The default is `true`. */
  critical?: boolean;
  /** Whether its end, however it ends, requests the shutdown. */
  main?: boolean;
}

/** What `child` gives the constructor: the options, and the new shutdown's place in the tree. */
class ChildOptions {
  constructor(
    readonly own: ShutdownOptions,
    readonly name?: string,
    readonly parent?: Scope,
  ) {}
}

/**
 * Stops an application in phases, by one deadline, and reports what became of its work. It never
 * exits the process: `runJob` and `runService` from `rx-drain/node` do.
 */
export class Shutdown {
  /** Emits the reason once the drain is requested, at once for a late subscriber. */
  readonly requested$: Observable<unknown>;
  /** Emits once the grace period is cut short or runs out, at once for a late subscriber. */
  readonly forced$: Observable<unknown>;
  /** Emits the report at the end, at once for a late subscriber. */
  readonly report$: Observable<ShutdownReport>;
  /** Resolves within `graceMs + cleanupMs` of the request, and never rejects. */
  readonly done: Promise<ShutdownReport>;
  readonly #scope: Scope;
  readonly #sequence: Sequence;
  #snapshot$: Observable<ShutdownSnapshot> | undefined;

  constructor(options: ShutdownOptions = {}) {
    const { own, name, parent } =
      options instanceof ChildOptions ? options : new ChildOptions(options);
    const limits = checkLimits(own, parent?.limits);
    const logger = own.logger === undefined ? undefined : checkLogger(own.logger);
    // From here on the parent waits for this one, so nothing may throw.
    this.#scope = new Scope(limits, name, parent);
    this.#sequence = this.#scope.sequence;
    this.requested$ = asGate(this.#sequence.requested.event$, this.#scope);
    this.forced$ = this.#sequence.forced.event$;
    this.report$ = this.#sequence.stopped.event$;
    this.done = firstValueFrom(this.report$);
    registerScope(this, this.#scope);
    if (logger !== undefined) logTo(logger, this.#scope);
  }

  get state(): ShutdownState {
    return this.#sequence.state;
  }

  /**
   * Aborts when `requested$` emits. A task has completed if it ends with the signal's reason, as
   * `fetch` throws it, or with an `AbortError` whose `cause` that is, unless the reason is an
   * ordinary error.
   */
  get requestedSignal(): AbortSignal {
    return this.#sequence.requested.signal;
  }

  /** Aborts when `forced$` emits. */
  get forcedSignal(): AbortSignal {
    return this.#sequence.forced.signal;
  }

  /**
   * Starts the drain, once however often it is called. To wait for the end, use `done`. If the
   * `reason` is an error, a process that `runService` or `handleSignals` ends exits with 1.
   */
  request(reason?: unknown): void {
    this.#sequence.request(reason);
  }

  /** Skips what is left of the grace period, and aborts all work. */
  force(reason?: unknown): void {
    this.#sequence.abort(
      'forced',
      new DrainAbortedError('the shutdown was forced', reason),
      reason,
    );
  }

  /**
   * Runs a task now, and waits for it in its phase. At the deadline its signal aborts and its
   * Observable is unsubscribed. If its phase is already over, it does not run. The stages, sources
   * and queues of a returned Observable join this shutdown.
   *
   * @returns Its outcome. The promise never rejects.
   */
  spawn<R = void>(
    name: string,
    work: (signal: AbortSignal) => ObservableInput<R> | void,
    options: SpawnOptions = {},
  ): Promise<TaskOutcome<R>> {
    checkKeys('spawn', options, ['phase', 'critical', 'main']);
    const { phase = 'consumers', critical = true, main = false } = options;
    checkHook(name, 'work', work);
    checkChoice('phase', phase, PHASES);
    checkOptional('boolean', { critical, main });
    if (this.#sequence.isOver(phase)) {
      const reason = new DrainAbortedError(`the ${phase} phase is over`);
      return Promise.resolve({ status: 'aborted', reason });
    }
    return new Promise((resolve) => {
      new Task<R>(this.#scope, 'task', name, phase, {
        isMain: main,
        supervisor: this.#scope,
        onEnd: (outcome) => {
          resolve(outcome);
          if (outcome.status === 'failed' && (critical || main)) this.request(outcome.error);
          else if (main) this.request(`${name} ended`);
        },
      }).start(work);
    });
  }

  /**
   * Runs a hook when a phase begins, together with that phase's other hooks, or at once if it has
   * begun. A returned promise or Observable is waited for. The hook of a phase that an abort
   * skipped still runs, with an aborted signal.
   *
   * @returns A function that removes the hook.
   */
  on(phase: Phase, name: string, hook: (signal: AbortSignal) => unknown): () => void {
    checkChoice('phase', phase, PHASES);
    return this.#sequence.on(phase, checkHook(name, 'hook', hook));
  }

  /** Emits when a phase begins, at once for a late subscriber. */
  phase$(phase: Phase): Observable<void> {
    checkChoice('phase', phase, PHASES);
    const began$ = this.#sequence.began$(phase);
    return phase === 'resources' ? began$ : asGate(began$, this.#scope);
  }

  /**
   * Closes a resource last: after everything else, one at a time, in reverse order. After the end
   * of the shutdown it is closed at once.
   *
   * @returns A function that removes it.
   */
  defer(name: string, close: (signal: AbortSignal) => unknown): () => void {
    return this.#sequence.defer(checkHook(name, 'close', close));
  }

  /**
   * Makes a shutdown that follows this one's phases in step, and can also be stopped alone. This
   * one waits for it and reports on it. It takes over `graceMs` and `cleanupMs` unless given its
   * own. Children nest up to 256 deep.
   */
  child(name: string, options: ShutdownOptions = {}): Shutdown {
    checkType('name', name, 'string');
    let depth = 0;
    for (let scope = this.#scope.parent; scope; scope = scope.parent) depth++;
    if (depth >= MAX_DEPTH) throw new RangeError(`Children nest at most ${MAX_DEPTH} deep.`);
    const child = new Shutdown(new ChildOptions(options, name, this.#scope) as ShutdownOptions);
    child.#sequence.follow(this.#sequence);
    return child;
  }

  /** The live picture, as plain JSON. */
  snapshot(): ShutdownSnapshot {
    return takeSnapshot(this.#scope);
  }

  /** The snapshot now and after each change, other than of its times. It completes at the end. */
  get snapshot$(): Observable<ShutdownSnapshot> {
    return (this.#snapshot$ ??= watchSnapshot(this.#scope));
  }

  /**
   * Resolves once no stage of this shutdown or its children holds an item, and no store has one
   * ready for their consumers. It requests nothing, and waits neither for a source's next item nor
   * for one that a stock operator holds.
   */
  idle(): Promise<void> {
    return whenIdle(this.#scope);
  }

  /** Requests the shutdown and waits for it, for `await using`. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.request('disposed');
    await this.done;
  }
}

function checkHook(name: string, label: string, run: Hook['run']): Hook {
  checkType('name', name, 'string');
  checkType(label, run, 'function');
  return { name, run };
}

function checkLimits(options: ShutdownOptions, inherited?: Limits): Limits {
  checkKeys('Shutdown', options, SHUTDOWN_OPTIONS);
  const { graceMs = inherited?.graceMs ?? 8_000, cleanupMs = inherited?.cleanupMs ?? 1_000 } =
    options;
  const { phaseLimitsMs = {} } = options;
  checkType('phaseLimitsMs', phaseLimitsMs, 'object');
  for (const [phase, limitMs] of Object.entries(phaseLimitsMs)) {
    checkChoice('A key of phaseLimitsMs', phase, PHASES);
    if (limitMs !== undefined) checkDuration(`phaseLimitsMs.${phase}`, limitMs);
  }
  return {
    graceMs: checkDuration('graceMs', graceMs),
    cleanupMs: checkDuration('cleanupMs', cleanupMs),
    phaseLimitsMs: { ...phaseLimitsMs },
  };
}
