import { isObservable, type Unsubscribable } from 'rxjs';
import type { HandlerContext } from './options.js';
import type { Stage } from './stage.js';
import { openIterator, type OpenIterator } from '../support/iterators.js';
import { flatten, isPromiseLike, observe } from '../support/user-code.js';

/** Hears how a call goes. It is only ever told from inside the stage. */
export interface CallListener {
  /** An Observable emitted. */
  emitted(value: unknown): void;
  /** An iterator gave a value. Call `fetch` for another. */
  yielded(value: unknown): void;
  /** A promise resolved: its value is the only result. */
  resolved(value: unknown): void;
  /** The call is over, with these last results. */
  finished(results?: unknown[]): void;
  failed(error: unknown): void;
}

/** Hears of the end of a stopped call: with its last results if it succeeded after all. */
export type Late = (results: unknown[] | undefined) => void;

/** Calls user code, and follows whatever it returns. It can be used again once it is over. */
export class Call<T> {
  /** Something is under way that cannot be stopped: the function itself, a promise or a claim. */
  pending = false;
  private readonly stage: Stage<T>;
  private readonly listener: CallListener;
  private late: Late | undefined = undefined;
  private subscription: Unsubscribable | undefined = undefined;
  private iterator: OpenIterator<unknown> | undefined = undefined;

  constructor(stage: Stage<T>, listener: CallListener) {
    this.stage = stage;
    this.listener = listener;
  }

  start<I>(
    handler: (input: I, context: HandlerContext) => unknown,
    input: I,
    context: HandlerContext,
  ): void {
    this.pending = true;
    this.late = undefined;
    try {
      const result = handler(input, context);
      if (result instanceof Promise) result.then(this.resolve, this.reject);
      else this.follow(result);
    } catch (error) {
      this.reject(error);
    }
  }

  /** Stops what can be stopped. If the call is `pending`, `late` hears of its end. */
  stop(late: Late): void {
    this.late = late;
    this.stage.guard(() => this.subscription?.unsubscribe());
    this.subscription = undefined;
    if (!this.pending || this.iterator?.isAsync) this.closeIterator();
  }

  /** Reads the next value of the iterable that the handler returned. */
  fetch(): void {
    const iterator = this.iterator;
    if (!iterator) return;
    this.pending = true;
    try {
      const step = iterator.next();
      if (isPromiseLike(step)) step.then(this.arrive).then(undefined, this.reject);
      else this.arrive(step);
    } catch (error) {
      this.reject(error);
    }
  }

  finish(results?: unknown[]): void {
    const outer = this.conclude();
    if (this.late === undefined) this.listener.finished(results);
    else this.late(results ?? []);
    this.stage.leave(outer);
  }

  readonly reject = (error: unknown): void => {
    const outer = this.conclude();
    if (this.late === undefined) this.listener.failed(error);
    else this.late(undefined);
    this.stage.leave(outer);
  };

  private readonly resolve = (value: unknown): void => {
    const outer = this.conclude();
    if (this.late === undefined) this.listener.resolved(value);
    else this.late([value]);
    this.stage.leave(outer);
  };

  private readonly arrive = (step: IteratorResult<unknown>): void => {
    // The end of a stopped iterator may be only its answer to being closed.
    if (this.late) {
      this.closeIterator();
      return this.reject(undefined);
    }
    if (step.done) return this.finish();
    const outer = this.stage.enter();
    this.pending = false;
    this.listener.yielded(step.value);
    this.stage.leave(outer);
  };

  private conclude(): ReturnType<Stage<T>['enter']> {
    this.pending = false;
    this.subscription = this.iterator = undefined;
    return this.stage.enter();
  }

  private follow(result: unknown): void {
    if (result === undefined) return this.finish();
    if (isPromiseLike(result)) return void Promise.resolve(result).then(this.resolve, this.reject);
    if (Array.isArray(result)) return this.finish([...(result as unknown[])]);
    if (this.late) return this.reject(undefined);
    this.iterator = isObservable(result) ? undefined : openIterator(result);
    if (this.iterator) return this.fetch();
    const source = flatten(result, `${this.stage.name}/handler`);
    const next = (value: unknown): void => {
      const outer = this.stage.enter();
      this.listener.emitted(value);
      this.stage.leave(outer);
    };
    this.pending = false;
    observe(source, { next, error: this.reject, complete: () => this.finish() }, (subscription) => {
      this.subscription = subscription;
    });
  }

  private closeIterator(): void {
    const iterator = this.iterator;
    this.iterator = undefined;
    iterator?.close((error) => this.stage.report('handler', error));
  }
}
