/* What each item costs in each of a consumer's rates. */
import type { Consumer } from '../engine/consumer.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type { CallListener, CallMaker, SlotView, Work } from '../engine/call-interfaces.js';
import { check } from '../support/checks.js';
import { ItemTooLargeError, type Failure } from '../support/errors.js';
import { young } from '../support/young.js';
import { Layer } from './layer.js';
import type { RateWindow } from './rate-window.js';

/** `cost` is user code, so it is asked when an item is sent, and never while a batch forms. */
export class Costs<T> {
  isWeighted = false;

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly windows: RateWindow<T>[],
  ) {}

  /** Weighs what waits and, from now on, what is sent. */
  begin(): void {
    const { consumer } = this;
    if (!this.windows.some(({ options }) => options.cost)) return;
    if (!this.isWeighted) {
      consumer.onStop(consumer.stage.watch({ offered: this.weigh }));
      consumer.onStop(() => batchOf(consumer.stage.oldest).forEach((entry) => entry.forget(this)));
    }
    this.isWeighted = true;
    batchOf(consumer.stage.oldest).forEach(this.weigh);
  }

  has(entry: Entry<T>): boolean {
    return !this.isWeighted || this.known(entry) !== undefined;
  }

  /** Unset for an item that is not weighed, or whose `cost` has thrown. */
  of(entry: Entry<T>): number[] | undefined {
    const costs = this.known(entry);
    return Array.isArray(costs) ? costs : undefined;
  }

  /** Why an item can never start, if that is so. */
  failureOf(entry: Entry<T>): Failure | undefined {
    const costs = this.known(entry);
    if (!Array.isArray(costs)) return costs;
    for (let index = 0; index < costs.length; index++) {
      const { options } = this.windows[index] as RateWindow<T>;
      const cost = costs[index] as number;
      if (cost <= options.limit) continue;
      const message = `An item of "${this.consumer.name}" costs ${cost}, and its rate allows ${options.limit} in ${options.perMs} ms. Split the item, or raise the limit.`;
      return { error: new ItemTooLargeError(message, entry.item) };
    }
    return undefined;
  }

  readonly weigh = young((entry: Entry<T>): void => {
    const costIn = ({ options }: RateWindow<T>): number => {
      const cost = options.cost ? options.cost(entry.item) : 0;
      const isValid = Number.isFinite(cost) && cost >= 0;
      check(isValid, "rate.cost's result", 'a finite number of at least 0', cost, 'number');
      return cost;
    };
    if (this.has(entry)) return;
    try {
      entry.note(this, this.windows.map(costIn));
    } catch (error) {
      entry.note(this, { error });
    }
  });

  private known(entry: Entry<T>): number[] | Failure | undefined {
    return entry.noteBy(this) as number[] | Failure | undefined;
  }
}

/** Fails an item that can never start. It stands outside the retries, which could not mend that. */
export class CostCheck<T> extends Layer<T> {
  constructor(
    slot: SlotView<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly costs: Costs<T>,
  ) {
    super(slot, outer, makeInner);
  }

  override start(handler: Work): void {
    const { entries, ownErrors } = this.slot;
    const failure = !ownErrors && this.costs.failureOf(entries as Entry<T>);
    if (failure) this.outer.failed(failure.error);
    else super.start(handler);
  }
}
