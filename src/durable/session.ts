/*
 * One subscription to `consume`: a stage, filled from a tap, whose ledger is mirrored in the store.
 *
 * Invariants:
 * - Every delivery is settled exactly once: completed is acknowledged, failed is buried, and
 *   abandoned, or never accepted, is released.
 * - The tap's window is the demand. An item keeps its place in it until its results are passed on.
 * - While a suspect is held, nothing else is accepted. So an item that keeps killing its worker
 *   does not take the items that were claimed with it to the dead letters.
 */
import { noop, type Subscriber } from 'rxjs';
import { Consumer } from '../engine/consumer.js';
import type { HandlerContext } from '../engine/context.js';
import type { Outcome } from '../engine/entry.js';
import type { Handler } from '../policies/options.js';
import { itemPlan } from '../policies/plan.js';
import { Stage } from '../engine/stage.js';
import { attend } from '../support/user-code.js';
import { summarize } from '../shutdown/printable.js';
import { optionalScopeOf } from '../shutdown/scope-of.js';
import { parse } from './encoding.js';
import type {
  DeadLetter,
  DurableConsumeOptions,
  DurableContext,
  DurableHandler,
  DurableQueueOptions,
} from './port.js';
import { Receipts } from './receipts.js';
import type { Delivery, Sink, Store, Tap } from './store.js';

/** One crash can happen to any item. After this many, it is tried apart from other suspects. */
export const SUSPECT_CRASHES = 2;

/** The most items that a consumer holds. */
export function windowOf<T>(options: DurableConsumeOptions<T>): number {
  const { concurrency = 1, capacity = concurrency } = options;
  return capacity + concurrency;
}

interface Subscription<T> {
  handler: DurableHandler<T, unknown>;
  options: DurableConsumeOptions<T>;
  subscriber: Subscriber<unknown>;
  onEnd(): void;
}

class DeliveryContext implements DurableContext {
  readonly id: string;
  readonly redelivered: boolean;
  readonly attempt: number;
  readonly index: number;
  readonly #context: HandlerContext;

  constructor(context: HandlerContext, delivery: Delivery) {
    this.id = delivery.id;
    this.redelivered = delivery.redelivered;
    this.attempt = context.attempt;
    this.index = context.index;
    this.#context = context;
  }

  get signal(): AbortSignal {
    return this.#context.signal;
  }
}

export class Session<T> implements Sink {
  readonly #queue: DurableQueueOptions<T>;
  readonly #stage: Stage<T>;
  readonly #tap: Tap;
  readonly #receipts: Receipts;
  /** The deliveries of the stage's items, by their index. */
  readonly #held = new Map<number, Delivery>();
  #suspect: Delivery | undefined;
  /** The suspect is not in the stage yet: what was claimed with it is still being released. */
  #isSuspectWaiting = false;

  constructor(store: Store, queue: DurableQueueOptions<T>, subscription: Subscription<T>) {
    const { handler, options, subscriber, onEnd } = subscription;
    const scope = optionalScopeOf(queue.shutdown);
    const window = windowOf(options);
    this.#queue = queue;
    this.#tap = store.open(window, this);
    this.#receipts = new Receipts(queue.name, scope);
    // The store takes abandoned items and dead letters, as the ledger settles them.
    const stage = new Stage<T>({ name: queue.name, capacity: window, onAbandon: noop }, scope);
    const work: Handler<T, unknown> = (item, context) =>
      handler(item, new DeliveryContext(context, this.#held.get(context.index) as Delivery));
    const observer = {
      next: (result: unknown) => subscriber.next(result),
      error: (error: unknown) => subscriber.error(error),
      complete: noop,
    };
    const plan = itemPlan(work, { ...options, deadLetter: options.deadLetter ?? noop });
    const consumer = new Consumer(stage, observer, plan, true, subscriber);
    const stop = (): void => this.stop();
    this.#stage = stage;
    stage.fillFrom({ stop: () => this.#stopClaiming(), notice: stop, finish: stop });
    stage.watch({ ended: () => this.#receipts.conclude(this.#tap, subscriber, onEnd) });
    scope?.adopt(stage);
    this.#tap.resume();
    subscriber.add(consumer);
    consumer.begin();
  }

  /** Claims nothing more, and drains. */
  stop(): void {
    if (this.#stage.isClosed) return;
    this.#stopClaiming();
    this.#stage.close();
  }

  deliver(delivery: Delivery): void {
    const { maxCrashes = 5 } = this.#queue;
    const { crashes } = delivery;
    if (this.#stage.isClosed || this.#suspect) this.#receipts.release(delivery);
    else if (crashes >= maxCrashes) {
      const error = new Error(`${crashes} workers died or lost their claim while they held it.`);
      this.#reject(delivery, 'crashed', error);
    } else if (crashes >= SUSPECT_CRASHES) void this.#isolate(delivery);
    else this.#accept(delivery);
  }

  /** Work that can no longer be acknowledged would only be done twice, so it is not drained. */
  fail(error: unknown): void {
    this.#receipts.cause ??= error;
    if (this.#stage.isAborted || this.#stage.isEnded) return;
    this.#stage.blame(error);
    this.#stage.abort(error);
  }

  #stopClaiming(): void {
    this.#receipts.isStopping = true;
    void this.#tap.pause();
    if (this.#isSuspectWaiting) this.#receipts.release(this.#suspect as Delivery);
    this.#isSuspectWaiting = false;
  }

  async #isolate(suspect: Delivery): Promise<void> {
    this.#suspect = suspect;
    this.#isSuspectWaiting = true;
    await this.#tap.pause();
    await this.#receipts.answered();
    if (this.#stage.isClosed) return;
    this.#isSuspectWaiting = false;
    this.#accept(suspect);
  }

  #accept(delivery: Delivery): void {
    const stage = this.#stage;
    const { decode } = this.#queue;
    let item;
    try {
      const json = parse(delivery.body);
      item = decode ? decode(json) : (json as T);
    } catch (error) {
      return this.#reject(delivery, 'undecodable', error);
    }
    // `decode` is user code, and may have stopped the queue.
    if (stage.isClosed) return this.#receipts.release(delivery);
    const entry = stage.measure(item, {
      settled: (outcome, error) => {
        this.#held.delete(entry.index);
        this.#settled(delivery, outcome, error);
      },
    });
    stage.accept(entry);
    this.#held.set(entry.index, delivery);
    stage.run();
  }

  /** Buries an item that no handler may see. It still counts, as accepted and failed. */
  #reject(delivery: Delivery, reason: DeadLetter['reason'], error: unknown): void {
    const stage = this.#stage;
    const entry = stage.measure(undefined as T);
    this.#bury(delivery, reason, error);
    this.#acquit(delivery);
    stage.accept(entry);
    stage.cancel(entry, error, 'failed');
  }

  #settled(delivery: Delivery, outcome: Outcome, error: unknown): void {
    if (outcome === 'completed') this.#receipts.expect(delivery, delivery.acknowledge());
    else if (outcome === 'failed') this.#bury(delivery, 'failed', error);
    else this.#receipts.release(delivery);
    this.#acquit(delivery);
  }

  /** Claims again once the store knows a suspect's outcome, which the next one could cut off. */
  #acquit(delivery: Delivery): void {
    if (delivery !== this.#suspect) return;
    void this.#receipts.answered().then(() => {
      this.#suspect = undefined;
      if (!this.#stage.isClosed) this.#tap.resume();
    });
  }

  #bury(delivery: Delivery, reason: DeadLetter['reason'], error: unknown): void {
    const { id, body } = delivery;
    const letter = { id, body: body.toString(), reason, error: summarize(error).slice(0, 1_000) };
    const report = (fault: unknown): void => this.#stage.report('onDeadLetter', fault);
    const announce = (isConfirmed: boolean): boolean => {
      if (isConfirmed) attend(() => this.#queue.onDeadLetter?.(letter), noop, report);
      return isConfirmed;
    };
    this.#receipts.expect(delivery, delivery.bury(letter).then(announce));
  }
}
