import type { Consumer } from '../engine/consumer.js';
import type { BatchContext, HandlerContext } from '../engine/context.js';
import { batchOf, type EntryErrors } from '../engine/entry.js';
import type {
  CallListener,
  CallMaker,
  LateListener,
  SlotView,
  Work,
} from '../engine/call-interfaces.js';
import { check } from '../support/checks.js';
import { Layer } from './layer.js';
import { failIfCheckpointed } from './order.js';
import { isWorthRetrying, namedDelay, type RetryOptions } from './retry.js';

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
 * Gives a batch handler `context.fail`. The items that it names move to a slot that begins with their
 * failure, or to two if only some are worth retrying.
 */
export class PartialFailure<T> extends Layer<T> {
  /** Those of the attempt that is under way. */
  private errors: EntryErrors<T> | undefined = undefined;

  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly consumer: Consumer<T>,
    private readonly retry: Partial<RetryOptions> = {},
  ) {
    super(slot, outer, makeInner);
  }

  override start(handler: Work): void {
    if (this.slot.ownErrors) this.fail(this.slot.ownErrors);
    else super.start((input, context) => handler(input, this.extend(context)));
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
    const [retried, hopeless] = this.sort(errors);
    const { length } = batchOf(slot.entries);
    // A row that is retried comes after the good rows of its batch.
    const isRetried = retried.size > 0 && slot.attempt.number < (this.retry.attempts ?? 1);
    if (isRetried && retried.size + hopeless.size < length)
      failIfCheckpointed(this.consumer, 'throw to retry the whole batch');
    if (!slot.isBusy) return;
    const parts = [retried, hopeless].filter(({ size }) => size > 0);
    if (parts[0]?.size === length) return this.fail(parts[0]);
    const starts = parts.map((part) => this.consumer.split(slot, part));
    // The others are done first, since a failure may end the stream.
    super.finished(slot.entries && results);
    for (const start of starts) start();
  }

  /** A batch that ends late, and has failed in part, must not count as done. */
  override stop(reason: unknown, late: LateListener): void {
    super.stop(reason, (results) => late(this.errors?.size ? undefined : results));
  }

  /** `retry.when` is user code, and may cancel items. */
  private sort(errors: EntryErrors<T>): [retried: EntryErrors<T>, hopeless: EntryErrors<T>] {
    const { slot, retry } = this;
    const isWorthIt = (error: unknown): boolean =>
      isWorthRetrying(slot.host, retry, error, slot.attempt.number);
    const verdicts = new Map([...errors].map(([entry, error]) => [entry, isWorthIt(error)]));
    const judged = (verdict: boolean): EntryErrors<T> => {
      const entries = batchOf(slot.entries).filter((entry) => verdicts.get(entry) === verdict);
      return new Map(entries.map((entry) => [entry, errors.get(entry)]));
    };
    return [judged(true), judged(false)];
  }

  /** The error that names the longest wait stands for all. */
  private fail(errors: EntryErrors<T>): void {
    const { slot, retry } = this;
    const waitOf = (error: unknown): number =>
      namedDelay(slot.host, retry, error, slot.attempt.number) ?? -1;
    const { error } = [...errors.values()]
      .map((own) => ({ error: own, waitMs: waitOf(own) }))
      .reduce((a, b) => (b.waitMs > a.waitMs ? b : a));
    if (!slot.isBusy || slot.giveBackIfStopped(error)) return;
    slot.failEach(errors);
    this.outer.failed(error);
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
