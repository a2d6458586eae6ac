import type { Consumer } from '../engine/consumer.js';
import type { BatchContext, HandlerContext } from '../engine/context.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type {
  CallListener,
  CallMaker,
  LateListener,
  SlotView,
  Work,
} from '../engine/call-interfaces.js';
import { check } from '../support/checks.js';
import type { Failure } from '../support/errors.js';
import { Layer } from './layer.js';

/** The slots that were split off a batch, and have yet to fail. */
const splitOff = new WeakMap<object, Failure>();

class FailingContext implements BatchContext {
  readonly attempt: number;
  readonly index: number;
  readonly #context: HandlerContext;

  constructor(
    context: HandlerContext,
    readonly fail: BatchContext['fail'],
  ) {
    this.attempt = context.attempt;
    this.index = context.index;
    this.#context = context;
  }

  get signal(): AbortSignal {
    return this.#context.signal;
  }
}

/**
 * Gives a batch handler `context.fail`. The items that it names move to slots of their own, which
 * begin with that failure. The breaker is inside this layer, and so sees a call that has succeeded.
 */
export class PartialFailure<T> extends Layer<T> {
  /** Those of the attempt that is under way. */
  private errors: Map<Entry<T>, unknown> | undefined = undefined;

  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly consumer: Consumer<T>,
  ) {
    super(slot, outer, makeInner);
  }

  override start(handler: Work): void {
    const { slot } = this;
    const failure = splitOff.get(slot);
    if (!failure) return super.start((input, context) => handler(input, this.extend(context)));
    splitOff.delete(slot);
    if (!slot.giveBackIfStopped(failure.error)) this.outer.failed(failure.error);
  }

  override emitted(value: unknown): void {
    const { slot, errors } = this;
    const hasGood = !errors?.size || batchOf(slot.entries).some((entry) => !errors.has(entry));
    if (hasGood) super.emitted(value);
  }

  override resolved(value: unknown): void {
    this.finished([value]);
  }

  override finished(results?: unknown[]): void {
    const { slot, errors } = this;
    this.errors = undefined;
    if (!errors?.size) return super.finished(results);
    const byError = new Map<unknown, Entry<T>[]>();
    for (const entry of batchOf(slot.entries).filter((each) => errors.has(each))) {
      const error = errors.get(entry);
      if (!byError.get(error)?.push(entry)) byError.set(error, [entry]);
    }
    const parts = [...byError].map(([error, entries]) => {
      const [part, start] = this.consumer.split(slot, entries);
      return { part, start, error };
    });
    // The others are done first, since a failure may end the stream.
    super.finished(slot.entries && results);
    for (const { part, start, error } of parts) {
      if (part.isBusy) splitOff.set(part, { error });
      start();
    }
  }

  /** A batch that ends late, and has failed in part, must not count as done. */
  override stop(reason: unknown, late: LateListener): void {
    super.stop(reason, (results) => late(this.errors?.size ? undefined : results));
  }

  private extend(context: HandlerContext): BatchContext {
    const entries = batchOf(this.slot.entries);
    const errors = (this.errors = new Map());
    return new FailingContext(context, (index, error) => {
      const entry = entries[index];
      const takes = `an index of the batch, from 0 to ${entries.length - 1}`;
      check(entry !== undefined, "fail's first argument", takes, index, 'number');
      const isLate = errors !== this.errors && !context.signal.aborted;
      if (isLate) throw new Error('fail was called after its handler had ended. Await that work.');
      errors.set(entry, error);
    });
  }
}
