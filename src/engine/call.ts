import { isObservable, noop, type Observable } from 'rxjs';
import { isStream, openIterator, type OpenIterator } from '../support/iterators.js';
import { foreignObservable, isPromiseLike } from '../support/user-code.js';
import { Context } from './context.js';
import { DemandLine } from './demand.js';
import type { Entry, Wrapper } from './entry.js';
import { StageSubscriber, type LaterStages, type Sink } from './stage-subscriber.js';
import type { Failure } from '../support/errors.js';
import { young } from '../support/young.js';
import type {
  Call,
  CallListener,
  CallHost,
  LateListener,
  SlotView,
  Work,
} from './call-interfaces.js';

/** Calls user code, and follows whatever it returns. */
export class HandlerCall<T> implements Call, Sink<unknown> {
  isPending = false;
  private readonly host: CallHost;
  /** Whether the promise that is awaited will resume in the consumer's own async context. */
  private isHome = false;
  private late: LateListener | undefined = undefined;
  private iterator: OpenIterator<unknown> | undefined = undefined;
  private stageSubscriber: StageSubscriber<unknown> | undefined = undefined;
  private line: DemandLine | undefined = undefined;

  constructor(
    private readonly slot: SlotView<T>,
    private readonly listener: CallListener,
  ) {
    this.host = slot.host;
  }

  get isHandler(): boolean {
    return true;
  }

  get onward(): LaterStages {
    return this.host.outlet.onward;
  }

  /** Paces a source or a stage in the Observable that the handler returned. */
  get demand(): DemandLine | undefined {
    const { host, slot, listener } = this;
    return (this.line ??= new DemandLine({
      name: host.name,
      get isFull() {
        return slot.isHolding;
      },
      get isEntered() {
        return host.isEntered;
      },
      wanted: () => host.inside(() => listener.waiting([])),
      inside: (work) => host.inside(work),
      report: (callback, error) => host.report(callback, error),
      advise: (warning) => host.advise(warning),
    }));
  }

  start(handler: Work): void {
    const { item, wrapper } = this.slot.entries as Entry<T>;
    this.isHome = wrapper === undefined;
    if (wrapper === undefined) this.invoke(handler, item);
    else this.wrapped(wrapper, this.invoke.bind(this, handler, item));
  }

  /** `start` without the item's wrapper. */
  invoke(handler: Work, input: unknown): void {
    this.isPending = true;
    this.late = undefined;
    try {
      const result = handler(input, new Context(this.slot.attempt));
      if (result instanceof Promise) result.then(this.resolve, this.reject);
      else this.follow(result);
    } catch (error) {
      this.reject(error);
    }
  }

  fetch(): void {
    const wrapper = this.slot.entries?.wrapper;
    if (wrapper) this.wrapped(wrapper, () => this.advance());
    else this.advance();
  }

  stop(reason: unknown, late: LateListener): void {
    this.late = late;
    this.unsubscribe(reason);
    if (!this.isPending || this.iterator?.isAsync) this.closeIterator();
    this.slot.attempt.abort(reason);
  }

  next(value: unknown): void {
    const outer = this.host.enter();
    if (this.line?.emission) this.line.emission.hasArrived = true;
    this.listener.emitted(value);
    this.host.leave(outer);
  }

  /** The Observable is torn down before the loop runs, and so before anything else starts. */
  end(failure?: Failure): void {
    const outer = this.host.enter();
    if (failure) this.fail(failure.error);
    else this.listener.finished();
    this.unsubscribe(undefined);
    this.host.leave(outer);
  }

  report(callback: string, error: unknown): void {
    this.host.report(callback, error);
  }

  private readonly resolve = young((value: unknown): void => {
    const outer = this.host.enter();
    this.isPending = false;
    if (this.late === undefined) this.listener.resolved(value);
    else this.late([value]);
    this.host.leave(outer, this.isHome);
  });

  private readonly reject = young((error: unknown): void => this.conclude(undefined, error));

  /** @param results - Unset for a failure. */
  private conclude(results: unknown[] | undefined, error?: unknown): void {
    const outer = this.host.enter();
    this.isPending = false;
    this.iterator = undefined;
    if (this.late) this.late(results);
    else if (results) this.listener.finished(results);
    else this.fail(error);
    this.host.leave(outer);
  }

  private fail(error: unknown): void {
    if (!this.slot.giveBackIfStopped(error)) this.listener.failed(error);
  }

  private follow(result: unknown): void {
    if (result === undefined) return this.conclude([]);
    if (isPromiseLike(result)) return void Promise.resolve(result).then(this.resolve, this.reject);
    if (Array.isArray(result)) return this.conclude([...(result as unknown[])]);
    const source = isObservable(result) ? result : foreignObservable(result);
    if (!source && !isStream(result)) return this.conclude([result]);
    if (this.late) return this.conclude(undefined);
    if (source) this.subscribe(source);
    else this.read((this.iterator = openIterator(result) as OpenIterator<unknown>));
  }

  private subscribe(source: Observable<unknown>): void {
    this.isPending = false;
    (this.stageSubscriber = new StageSubscriber(this)).observe(source);
  }

  private unsubscribe(reason: unknown): void {
    const { stageSubscriber, line } = this;
    this.stageSubscriber = this.line = undefined;
    if (reason === undefined) stageSubscriber?.unsubscribe();
    else stageSubscriber?.stop(reason);
    line?.revoke();
  }

  private advance(): void {
    const { iterator, line } = this;
    if (iterator && !this.isPending) return this.read(iterator);
    if (line?.isWanted) line.serve();
    if (this.line?.isWanted) this.listener.waiting([]);
  }

  private read(iterator: OpenIterator<unknown>): void {
    this.isPending = true;
    try {
      const step = iterator.next();
      if (isPromiseLike(step)) step.then((own) => this.arrive(own)).then(undefined, this.reject);
      else this.arrive(step);
    } catch (error) {
      this.reject(error);
    }
  }

  private arrive(step: IteratorResult<unknown>): void {
    // The end of a stopped iterator may be only its answer to being closed.
    if (this.late) this.closeIterator();
    if (this.late || step.done) return this.conclude(this.late ? undefined : []);
    const results = [step.value];
    this.isPending = false;
    this.host.inside(() => this.listener.waiting(results));
  }

  private closeIterator(): void {
    const { iterator } = this;
    this.iterator = undefined;
    iterator?.close((error) => this.host.report('handler', error));
  }

  /** The wrapper is user code: it may call late or twice, or abort the item first. */
  private wrapped(wrapper: Wrapper, run: () => void): void {
    const { slot } = this;
    let isUsed = false;
    const use = (): boolean => {
      const isFirst = !isUsed;
      isUsed = true;
      return isFirst && slot.isBusy;
    };
    const fail = (error: unknown): void => {
      this.stop(error, noop);
      if (slot.isBusy) this.listener.failed(error);
    };
    try {
      wrapper(() => {
        if (use()) run();
      });
      if (use()) fail(new TypeError("capture's wrapper must call its argument at once."));
    } catch (error) {
      if (use()) fail(error);
      else this.host.report('capture', error);
    }
  }
}

export function plainCall<T>(slot: SlotView<T>, listener: CallListener): Call {
  return new HandlerCall(slot, listener);
}
