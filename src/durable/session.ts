/*
 * One subscription to a durable queue: a stage, filled from a tap, whose ledger is mirrored in the
 * store.
 *
 * Invariants:
 * - Every delivery is settled exactly once: completed is acknowledged, failed is buried, and any
 *   other is postponed or released.
 * - The tap's window is the demand. An item keeps its place in it until its results are passed on.
 * - The tap claims exactly while the stage is open, the consumer is not paused, and no suspect is
 *   held. So an item that keeps killing its worker does not take others to the dead letters.
 */
import { noop, type Subscriber } from 'rxjs';
import { Consumer } from '../engine/consumer.js';
import type { Entry, Outcome } from '../engine/entry.js';
import { Stage } from '../engine/stage.js';
import { compose } from '../policies/compose.js';
import type { Scope } from '../shutdown/scope.js';
import { attend } from '../support/user-code.js';
import { Backlog } from './backlog.js';
import { letterOf } from './dead-letter.js';
import { Depot } from './depot.js';
import { codecOf } from './encoding.js';
import type { Intent } from './intent.js';
import type { DeadLetter, DurableQueueOptions } from './port.js';
import { Receipts } from './receipts.js';
import type { Codec, Delivery, Sink, Store, Tap } from './store.js';
import { Ticket } from './ticket.js';

/** One crash can happen to any item. After this many, it is tried apart from other suspects. */
export const SUSPECT_CRASHES = 2;

interface Subscription<T> {
  intent: Intent<T>;
  scope: Scope | undefined;
  subscriber: Subscriber<unknown>;
  onEnd(): void;
}

export class Session<T> implements Sink {
  readonly #queue: DurableQueueOptions<T>;
  readonly #intent: Intent<T>;
  readonly #codec: Codec;
  readonly #stage: Stage<T>;
  readonly #consumer: Consumer<T>;
  readonly #depot: Depot<T>;
  readonly #tap: Tap;
  readonly #receipts: Receipts;
  /** The deliveries that are in the stage. */
  readonly #entries = new Map<Delivery, Entry<T>>();
  #window: number;
  #isClaiming = false;
  #suspect: Delivery | undefined;
  /** The suspect is not in the stage yet: what was claimed with it is still being released. */
  #isSuspectWaiting = false;

  constructor(store: Store, queue: DurableQueueOptions<T>, subscription: Subscription<T>) {
    const { intent, scope, subscriber, onEnd } = subscription;
    const { work, options, picker } = intent;
    this.#queue = queue;
    this.#intent = intent;
    this.#codec = codecOf(store);
    this.#window = intent.windowAt(options.concurrency ?? 1);
    this.#tap = store.open(this.#window, this);
    this.#receipts = new Receipts(queue.name, scope);
    // The store takes abandoned items and dead letters, as the ledger settles them.
    const bound = { name: queue.name, capacity: this.#window, onAbandon: noop };
    const stage = (this.#stage = new Stage<T>(bound));
    const depot = (this.#depot = new Depot(stage, intent));
    const observer = {
      next: (result: unknown) => subscriber.next(result),
      error: (error: unknown) => subscriber.error(error),
      complete: noop,
    };
    const policies = { ...options, deadLetter: options.deadLetter ?? noop };
    const plan = compose(work, policies, { picker, depot });
    const consumer = (this.#consumer = new Consumer(stage, observer, plan, true, subscriber));
    const stop = (): void => this.stop();
    // Only a shutdown has observers.
    const backlog = scope && new Backlog(store);
    stage.fillFrom({
      stop: () => this.#stopClaiming(),
      notice: stop,
      finish: stop,
      isStopping: () => stage.isClosed,
      stored: () => backlog?.read(),
    });
    stage.watch({ ended: () => backlog?.unsubscribe() });
    stage.watch({ ended: () => this.#receipts.conclude(this.#tap, subscriber, onEnd) });
    if (scope) stage.supervise(scope);
    subscriber.add(consumer);
    consumer.begin();
    stage.watch({ changed: () => this.#steer() });
    consumer.onDeadline((leftMs) => stage.inside(() => depot.deadlineIn(leftMs)));
    stage.run();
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

  /** In one step, or the end of one that runs would start another that waits. */
  revoke(deliveries: Delivery[]): void {
    this.#stage.inside(() => deliveries.forEach((delivery) => this.#revoke(delivery)));
  }

  /** Work that can no longer be acknowledged would only be done twice, so it is not drained. */
  fail(error: unknown): void {
    this.#receipts.blame(error);
    if (this.#stage.isAborted || this.#stage.isEnded) return;
    this.#stage.blame(error);
    this.#stage.abort(error);
  }

  #revoke(delivery: Delivery): void {
    const entry = this.#entries.get(delivery);
    const reason = new DOMException(
      'The item was removed, or has gone to another consumer.',
      'AbortError',
    );
    if (entry) this.#stage.cancel(entry, reason);
    else if (delivery === this.#suspect && this.#isSuspectWaiting) {
      this.#isSuspectWaiting = false;
      this.#receipts.release(delivery);
      this.#acquit(delivery);
    }
  }

  /** Brings the tap and the depot in line with what the consumer's policies have become. */
  #steer(): void {
    const { status, concurrency } = this.#consumer;
    this.#depot.review(status);
    if (this.#stage.isClosed) return;
    const window = this.#intent.windowAt(concurrency);
    if (window !== this.#window) this.#tap.resize((this.#window = window));
    this.#stage.ledger.resize(window);
    const mayClaim = !status.isPaused && !this.#suspect;
    if (mayClaim === this.#isClaiming) return;
    if (!mayClaim) return void this.#pause();
    this.#isClaiming = true;
    this.#tap.resume();
  }

  #pause(): Promise<void> {
    this.#isClaiming = false;
    return this.#tap.pause();
  }

  #stopClaiming(): void {
    this.#receipts.beginStop();
    void this.#pause();
    if (this.#isSuspectWaiting) this.#receipts.release(this.#suspect as Delivery);
    this.#isSuspectWaiting = false;
  }

  async #isolate(suspect: Delivery): Promise<void> {
    this.#suspect = suspect;
    this.#isSuspectWaiting = true;
    await this.#pause();
    await this.#receipts.answered();
    if (this.#stage.isClosed || !this.#isSuspectWaiting) return;
    this.#isSuspectWaiting = false;
    this.#accept(suspect);
  }

  #accept(delivery: Delivery): void {
    const stage = this.#stage;
    const { decode } = this.#queue;
    let item;
    try {
      const json = this.#codec.decode(delivery.body);
      item = decode ? decode(json) : (json as T);
    } catch (error) {
      return this.#reject(delivery, 'undecodable', error);
    }
    // `decode` is user code, and may have stopped the queue.
    if (stage.isClosed) return this.#receipts.release(delivery);
    const entry = stage.measure(item, new Ticket(delivery, this.#settled));
    this.#entries.set(delivery, entry);
    stage.accept(entry);
  }

  /** Buries an item that no handler may see. It still counts, as accepted and failed. */
  #reject(delivery: Delivery, reason: DeadLetter['reason'], error: unknown): void {
    const stage = this.#stage;
    const entry = stage.measure(undefined as T);
    this.#bury(delivery, reason, error);
    this.#acquit(delivery);
    stage.inside(() => {
      stage.accept(entry);
      stage.cancel(entry, error, 'failed');
    });
  }

  readonly #settled = (ticket: Ticket, outcome: Outcome, error: unknown): void => {
    const { delivery, postponement } = ticket;
    const receipts = this.#receipts;
    this.#entries.delete(delivery);
    if (outcome === 'completed') receipts.expect(delivery, delivery.acknowledge(ticket.lastResult));
    else if (outcome === 'failed') this.#bury(delivery, 'failed', error);
    else if (postponement) receipts.postpone(delivery, postponement);
    else receipts.release(delivery);
    this.#acquit(delivery);
  };

  /** Claims again once the store knows a suspect's outcome, which the next one could cut off. */
  #acquit(delivery: Delivery): void {
    if (delivery !== this.#suspect) return;
    void this.#receipts.answered().then(() => {
      this.#suspect = undefined;
      this.#stage.run();
    });
  }

  #bury(delivery: Delivery, reason: DeadLetter['reason'], error: unknown): void {
    const letter = letterOf(delivery.id, this.#codec.print(delivery.body), reason, error);
    const report = (fault: unknown): void => this.#stage.report('onDeadLetter', fault);
    const announce = (isConfirmed: boolean): boolean => {
      if (isConfirmed) attend(() => this.#queue.onDeadLetter?.(letter), noop, report);
      return isConfirmed;
    };
    this.#receipts.expect(delivery, delivery.bury(letter).then(announce));
  }
}
