import type { Unsubscribable } from 'rxjs';
import type { StockOperator } from './stock-operator.js';
import type { Supervisor } from './supervisor.js';

/** By their last operator, so that many short pipelines before one operator share a wait. */
const waits = new WeakMap<StockOperator, OperatorWait>();

const isBusy = (operator: StockOperator): boolean => operator.isBusy;

/** A shutdown's wait for stock operators to let go of their items. */
class OperatorWait {
  private readonly operators = new Set<StockOperator>();
  private readonly leave: () => void;
  private timer: Unsubscribable | undefined;

  constructor(
    private readonly last: StockOperator,
    readonly supervisor: Supervisor,
    place: string,
  ) {
    waits.set(last, this);
    this.leave = supervisor.awaitOperator(place, (error) => {
      for (const operator of this.operators) {
        if (operator.isBusy) operator.output.error(error);
      }
    });
  }

  add(operator: StockOperator): void {
    if (operator.output.closed) return;
    this.operators.add(operator);
    operator.onRelease.add(this.review);
  }

  private get isBusy(): boolean {
    for (const operator of this.operators) if (operator.isBusy) return true;
    return false;
  }

  private readonly review = (operator: StockOperator): void => {
    if (operator.output.closed) this.operators.delete(operator);
    this.timer?.unsubscribe();
    if (this.operators.size === 0) this.finish();
    // Completion follows in the same turn, unless a neighbour in a `merge` keeps the stream open.
    else if (!this.isBusy)
      this.timer = this.supervisor.after(0, () => this.isBusy || this.finish());
  };

  private finish(): void {
    for (const { onRelease } of this.operators) onRelease.delete(this.review);
    if (waits.get(this.last) === this) waits.delete(this.last);
    this.leave();
  }
}

/** Has a shutdown wait until these operators, the links of one chain in order, hold nothing. */
export function awaitOperators(
  operators: StockOperator[],
  supervisor: Supervisor,
  place: string,
): void {
  const last = operators.at(-1);
  if (!last || !operators.some(isBusy)) return;
  const shared = waits.get(last);
  const wait =
    shared?.supervisor === supervisor ? shared : new OperatorWait(last, supervisor, place);
  for (const operator of operators.toReversed()) wait.add(operator);
}
