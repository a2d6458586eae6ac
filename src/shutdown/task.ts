import { from, isObservable, type Observable, type ObservableInput } from 'rxjs';
import { StageSubscriber, publishing } from '../engine/stage-subscriber.js';
import type { Supervisor } from '../engine/supervisor.js';
import { flatten, isPromiseLike } from '../support/user-code.js';
import type { Member, MemberScope } from './member.js';
import type { Phase } from './phases.js';

/** How a task ended. `value` is what its promise gave, or the last that its Observable emitted. */
export type TaskOutcome<R> =
  | { status: 'completed'; value: R | undefined }
  | { status: 'failed'; error: unknown }
  | { status: 'aborted'; reason: unknown };

/** What a spawned task has beyond a hook. */
interface Spawned<R> {
  isMain: boolean;
  supervisor: Supervisor;
  onEnd(outcome: TaskOutcome<R>): void;
}

/** A spawned task, a hook or the closing of a resource, from its start to its outcome. */
export class Task<R = unknown> implements Member {
  private readonly controller = new AbortController();
  private stageSubscriber: StageSubscriber<R> | undefined;
  private abortedWith: Error | undefined;
  private ended = false;

  constructor(
    private readonly scope: MemberScope,
    readonly kind: 'task' | 'hook' | 'resource',
    readonly name: string,
    readonly phase: Phase,
    private readonly spawned?: Spawned<R>,
  ) {}

  get isMainAtWork(): boolean {
    return this.spawned?.isMain === true && !this.ended;
  }

  /** @param abortedWith - For a hook whose phase was cut: it still runs, with an aborted signal. */
  start(work: (signal: AbortSignal) => ObservableInput<R> | void, abortedWith?: Error): void {
    this.scope.join(this);
    if (abortedWith) this.abort(abortedWith);
    publishing(undefined, () => {
      try {
        this.follow(work(this.controller.signal), abortedWith !== undefined);
      } catch (error) {
        this.fail(error);
      }
    });
  }

  halt(error: Error): void {
    this.abortedWith ??= error;
  }

  /** An Observable ends here. A promise may still settle. */
  abort(error: Error): void {
    this.halt(error);
    if (this.ended) return;
    if (this.stageSubscriber) this.giveUp();
    else this.controller.abort(error);
  }

  giveUp(): void {
    if (this.ended) return;
    // Before the signal, or an Observable that obeys it would pass for completed.
    this.stageSubscriber?.stop(this.abortedWith);
    this.controller.abort(this.abortedWith);
    this.end({ status: 'aborted', reason: this.controller.signal.reason });
  }

  /** @param isLate - It was started with an aborted signal, and so is not cut short by that. */
  private follow(result: unknown, isLate: boolean): void {
    const complete = (value?: unknown): void =>
      this.end({ status: 'completed', value: value as R });
    const error = (fault: unknown): void => this.fail(fault);
    // An async function that returns an Observable means it to run.
    const next = (value: unknown): void =>
      isObservable(value) && this.spawned ? this.follow(value, isLate) : complete(value);
    if (result === undefined) complete();
    else if (isPromiseLike(result)) from(result).subscribe({ next, error });
    else if (this.abortedWith && !isLate) this.giveUp();
    else this.subscribe(flatten<R>(result, this.name));
  }

  private subscribe(work$: Observable<R>): void {
    let value: R | undefined;
    const stageSubscriber = (this.stageSubscriber = new StageSubscriber<R>({
      taskName: this.name,
      // A stage could not join in the last phase, and so stays on its own.
      supervisor: this.phase === 'resources' ? undefined : this.spawned?.supervisor,
      next: (result) => (value = result),
      end: (failure) => {
        stageSubscriber.unsubscribe();
        if (failure) this.fail(failure.error);
        else this.end({ status: 'completed', value });
      },
      report: (callback, fault) => this.scope.report(`${this.name}/${callback}`, fault),
    }));
    publishing(stageSubscriber, () => stageSubscriber.observe(work$));
  }

  private fail(error: unknown): void {
    if (this.abortedWith) {
      this.controller.abort(this.abortedWith);
      this.end({ status: 'aborted', reason: error });
    } else if (this.spawned?.supervisor.isRequest(error))
      this.end({ status: 'completed', value: undefined });
    else this.end({ status: 'failed', error });
  }

  private end(outcome: TaskOutcome<R>): void {
    if (this.ended) return;
    this.ended = true;
    const { kind, name, scope } = this;
    if (outcome.status !== 'completed') {
      const error = outcome.status === 'failed' ? outcome.error : outcome.reason;
      scope.addProblem({ kind, name, state: outcome.status, error });
    }
    this.spawned?.onEnd(outcome);
    scope.leave(this);
  }
}
