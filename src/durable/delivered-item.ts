import { Acknowledger, type Outcome, type AckTraits } from '../engine/acknowledger.js';
import type { BatchContext, HandlerContext } from '../engine/context.js';
import { batchOf, type Entry, type Origin } from '../engine/entry.js';
import type { SlotView, Work } from '../engine/call-interfaces.js';
import type { Delivery } from './store.js';

const TRAITS: AckTraits = {
  takesFailure: true,
  isStrict: true,
  isCancellable: true,
  isAwaited: false,
};
const AWAITED: AckTraits = { ...TRAITS, isAwaited: true };

/** Who waits for a delivery's last attempt in this consumer. */
const listeners = new WeakMap<Delivery, ((isTaken: boolean) => void)[]>();

/** The store has been told of a delivery: that it is handed back, or else. */
export function tellListeners(delivery: Delivery, isTaken: boolean): void {
  for (const listener of listeners.get(delivery) ?? []) listener(isTaken);
}

/** One attempt at a delivery, from its first stage to its last. */
export class DeliveredItem<T> extends Acknowledger implements Origin {
  /** Of the handler of `consume`, for a store that keeps results. */
  lastResult: unknown = undefined;
  /** Whether it was that handler that failed, and not a later stage. */
  hasFailedAtOrigin = false;
  hasFailedInCompany = false;
  /** How many of its parts were filtered out before a stage. */
  filteredParts = 0;
  /** It is leaving its stage to wait in the store for so long, and spends no attempt. */
  postponeMs: number | undefined = undefined;
  entry: Entry<T> | undefined = undefined;

  /** @param isAlone - Its parts are batched only with each other, so that it takes no others with it. */
  constructor(
    readonly delivery: Delivery,
    readonly item: T,
    public attempt: number,
    isAlone: boolean,
    private readonly onEnd: (item: DeliveredItem<T>, outcome: Outcome, why: unknown) => void,
  ) {
    super(isAlone || delivery.key !== undefined ? AWAITED : TRAITS);
    if (isAlone) this.group = this;
  }

  /** Every entry of a durable consumer's own stage has one. */
  static allOf<T>({ entries }: SlotView<T>): DeliveredItem<T>[] {
    return batchOf(entries).map(({ origin }) => origin as DeliveredItem<T>);
  }

  get id(): string {
    return this.delivery.id;
  }

  result(value: unknown): void {
    this.lastResult = value;
  }

  retried(): void {
    this.lastResult = undefined;
  }

  settled(outcome: Outcome): void {
    this.hasFailedAtOrigin = outcome === 'failed';
  }

  override filtered(): void {
    this.filteredParts++;
  }

  override failedInCompany(): void {
    this.hasFailedInCompany = true;
  }

  override whenTaken(listener: (isTaken: boolean) => void): void {
    listeners.set(this.delivery, [...(listeners.get(this.delivery) ?? []), listener]);
  }

  protected override answer(): void {
    const isGone = this.isCancelled || this.postponeMs !== undefined;
    this.onEnd(this, isGone ? 'dropped' : this.outcome, this.why);
  }
}

/** What a durable queue's handler is told: the usual context, with `id`, or with `ids` and `fail`. */
class StoredContext implements HandlerContext {
  declare readonly id?: string;
  declare readonly ids?: string[];
  declare readonly fail?: BatchContext['fail'];
  readonly redelivered: boolean;
  readonly attempt: number;
  readonly index: number;
  readonly #context: HandlerContext;

  constructor(context: HandlerContext, deliveries: Delivery[], isBatched: boolean) {
    if (isBatched) {
      this.ids = deliveries.map(({ id }) => id);
      this.fail = (context as BatchContext).fail;
    } else this.id = deliveries[0]?.id;
    this.redelivered = deliveries.some(({ redelivered }) => redelivered);
    this.attempt = context.attempt;
    this.index = context.index;
    this.#context = context;
  }

  get signal(): AbortSignal {
    return this.#context.signal;
  }
}

/** Takes up the stored count of attempts, and gives the handler its context. */
export function withStoredContext<T>(slot: SlotView<T>, handler: Work, isBatched: boolean): Work {
  const attempt = DeliveredItem.allOf(slot).reduce((most, each) => Math.max(most, each.attempt), 1);
  if (attempt > 1) slot.resume(attempt);
  return (input, context) => {
    const items = DeliveredItem.allOf(slot);
    for (const item of items) item.attempt = context.attempt;
    const deliveries = items.map(({ delivery }) => delivery);
    return handler(input, new StoredContext(context, deliveries, isBatched));
  };
}
