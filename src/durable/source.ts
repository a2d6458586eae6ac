/*
 * One subscription to a durable queue: the store as an acknowledged source, before an ordinary stage.
 *
 * Invariants:
 * - The store consumer claims exactly while the stage is open, the consumer is not paused, and no suspect is
 *   held. So an item that keeps killing its worker does not take others to the dead letters.
 * - The store consumer stays open, and renews its leases, until every item has its answer.
 * - The stream completes only when all that was told to the store since the stop is confirmed.
 */
import { noop, type Subscriber } from 'rxjs';
import { AckSource } from '../engine/ack-source.js';
import { Acknowledger, type Outcome } from '../engine/acknowledger.js';
import { Consumer } from '../engine/consumer.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type { Picker } from '../engine/consumer-hooks.js';
import { Stage } from '../engine/stage.js';
import type { SlotView } from '../engine/call-interfaces.js';
import { compose } from '../policies/compose.js';
import type { Scope } from '../shutdown/scope.js';
import type { Warning } from '../support/warning.js';
import { Backlog, countUntil } from './backlog.js';
import { Confirmations } from './confirmations.js';
import type { ConsumePlan } from './consume-options.js';
import { codecOf } from './encoding.js';
import type { StoreError } from './errors.js';
import type { DeadLetter, DurableQueueOptions, DurableStats } from './interfaces.js';
import { Settler, type SettlerOwner } from './settler.js';
import type { Codec, Delivery, DeliveryListener, Store, StoreConsumer } from './store.js';
import { DeliveredItem, withStoredContext } from './delivered-item.js';
import { TroubleLog } from './trouble.js';
import { WaitingItems, isWaitingIn } from './waiting-items.js';
import { ClaimWindow } from './window.js';

/** One crash can happen to any item. After this many, it is tried apart from other suspects. */
export const SUSPECT_CRASHES = 2;

export class StoreSource<T> implements DeliveryListener, SettlerOwner<T> {
  readonly codec: Codec;
  readonly stage: Stage<T>;
  readonly source: AckSource;
  readonly window: ClaimWindow;
  readonly confirmations: Confirmations;
  readonly #consumer: Consumer<T>;
  readonly #settler: Settler<T>;
  readonly #waiting: WaitingItems<T>;
  readonly #trouble: TroubleLog;
  readonly #storeConsumer: StoreConsumer;
  /** The deliveries that are in some stage. */
  readonly #items = new Map<Delivery, DeliveredItem<T>>();
  /** How many of those are not tried alone. */
  #inCompany = 0;
  #size: number;
  #state: 'paused' | 'claiming' | 'closing' | 'closed' = 'paused';
  #suspect: Delivery | undefined;
  /** The suspect is not in the stage yet: what was claimed with it is still being released. */
  #isSuspectWaiting = false;

  constructor(
    store: Store,
    readonly queue: DurableQueueOptions<T>,
    readonly plan: ConsumePlan<T>,
    private readonly scope: Scope | undefined,
    subscriber: Subscriber<unknown>,
  ) {
    const { name } = queue;
    this.codec = codecOf(store);
    this.#size = plan.windowAt(plan.options.concurrency ?? 1);
    this.#storeConsumer = store.open(this.#size, this);
    this.confirmations = new Confirmations(name);
    this.source = new AckSource(name, () => this.#end(false));
    // The store takes the items that are handed back.
    const stage = (this.stage = new Stage<T>({ name, capacity: this.#size, onAbandon: noop }));
    this.window = new ClaimWindow({ after: (delayMs, work) => consumer.after(delayMs, work) });
    this.#trouble = new TroubleLog(stage, scope);
    this.#settler = new Settler(this);
    this.#waiting = new WaitingItems(stage, plan.options);
    const consumer = (this.#consumer = new Consumer(stage, subscriber, this.#compose(), true));
    // Only a shutdown has observers.
    const backlog = scope && new Backlog(store, () => stage.run());
    const stop = (): void => this.stop();
    stage.fillFrom({
      stop: () => this.#stopClaiming(),
      notice: stop,
      finish: stop,
      isStopping: () => stage.isClosed,
      stored: () => backlog?.read(),
      caughtUp: () => countUntil(store, (stats) => this.#isCaughtUp(stats)),
      storeError: () => this.#trouble.outage?.reason,
    });
    this.source.lifetime.add(backlog);
    this.source.lifetime.add(this.window);
    // Until the store consumer has closed.
    this.source.retain();
    stage.demand.expect(this.source);
    consumer.expect(this.source);
    if (scope) stage.supervise(scope);
    this.source.join(scope);
    subscriber.add(consumer);
    stage.watch({ ended: () => this.#closeIfAnswered() });
    consumer.begin();
    stage.watch({ changed: () => this.#steer() });
    consumer.onDeadline((leftMs) => stage.inside(() => this.#waiting.deadlineIn(leftMs)));
    stage.run();
  }

  /** Claims nothing more, and drains. What was claimed ahead for the later stages goes back. */
  stop(): void {
    const { stage } = this;
    if (stage.isClosed) return;
    stage.inside(() => {
      const ahead = batchOf(stage.oldest).slice(this.plan.windowAt(this.#consumer.concurrency));
      stage.close();
      this.#stopClaiming();
      for (const entry of ahead) stage.cancel(entry, undefined, 'abandoned');
    });
  }

  deliver(delivery: Delivery): void {
    const { maxCrashes = 5 } = this.queue;
    const { crashes } = delivery;
    if (!this.#suspect) this.window.delivered(crashes >= SUSPECT_CRASHES);
    if (this.stage.isClosed || this.#suspect) this.confirmations.release(delivery);
    else if (crashes >= maxCrashes) {
      const error = new Error(`${crashes} workers died or lost their claim while they held it.`);
      this.#reject(delivery, 'crashed', error);
    } else if (crashes >= SUSPECT_CRASHES) void this.#isolate(delivery);
    else this.#accept(delivery);
  }

  /** In one step, or the end of one that runs would start another that waits. */
  revoke(deliveries: Delivery[]): void {
    const why = 'The item was removed, or has gone to another consumer.';
    const reason = new DOMException(why, 'AbortError');
    const items = deliveries.flatMap((delivery) => this.#items.get(delivery) ?? []);
    const { outage } = this.#trouble;
    // A drain cannot wait for the items to come again.
    if (outage && this.stage.isClosed && items.length > 0) return this.fail(outage);
    this.stage.inside(() => {
      Acknowledger.cancelAll(items, reason, 'dropped');
      for (const { entry } of items) this.stage.cancel(entry as Entry<T>, reason);
      for (const delivery of deliveries) this.#releaseIfWaiting(delivery);
    });
  }

  recall(deliveries: Delivery[]): void {
    const isWaiting = isWaitingIn(this.#consumer);
    const mayLeave = (delivery: Delivery): boolean => {
      const item = this.#items.get(delivery);
      return item === undefined || isWaiting(item);
    };
    this.revoke(deliveries.filter(mayLeave));
  }

  unavailable(error: StoreError): void {
    this.confirmations.recordError(error);
    this.#trouble.unavailable(error);
    this.stage.run();
  }

  available(): void {
    this.#trouble.outage = undefined;
    // A stale store consumer may have held items back.
    this.#consumer.inside(noop);
  }

  advise(warning: Warning): void {
    this.stage.advise(warning);
  }

  unheard(letter: DeadLetter, error: unknown): void {
    this.#trouble.deadLetter(letter, error);
  }

  /** Work that can no longer be acknowledged would only be done twice, so it is not drained. */
  fail(error: unknown): void {
    const { stage } = this;
    this.confirmations.recordError(error);
    const items = [...this.#items.values()];
    // A stage that has completed can no longer fail the stream.
    if (stage.isEnded && !stage.isAborted && items.length > 0) this.#failAnswers(error);
    stage.inside(() => {
      Acknowledger.cancelAll(items, error, 'abandoned');
      if (stage.isAborted || stage.isEnded) return;
      stage.recordError(error);
      stage.abort(error);
    });
  }

  send(delivery: Delivery, item: T, attempt: number): void {
    const isAlone = attempt > 1 || delivery === this.#suspect || this.window.isThrottled;
    const stored = new DeliveredItem(delivery, item, attempt, isAlone, this.#ended);
    this.#items.set(delivery, stored);
    if (!isAlone) this.#inCompany++;
    this.stage.accept((stored.entry = this.stage.measure(item, stored)));
  }

  settled(delivery: Delivery): void {
    this.#clearSuspect(delivery);
    if (this.stage.isEnded) this.#closeIfAnswered();
    else if (this.#size !== this.#wantedSize || this.window.isPaused) this.stage.run();
  }

  /** RabbitMQ does not count claims, so those of this consumer stand in. */
  get claimed(): number {
    return this.source.items.unacknowledged;
  }

  #isCaughtUp(stats: DurableStats | undefined): boolean {
    if (this.stage.isClosed || this.#consumer.status.isPaused) return true;
    return stats !== undefined && stats.ready + (stats.claimed ?? this.claimed) === 0;
  }

  get #wantedSize(): number {
    const { queued, running } = this.stage.counts;
    const own = this.plan.windowAt(this.#consumer.concurrency);
    const { size } = this.#items;
    const waiting = this.#settler.waiting.size;
    const passedOn = size - queued - running;
    const wanted = this.window.sizeFor(own, size + waiting, passedOn, waiting + this.#inCompany);
    if (!this.#storeConsumer.isLimited) return wanted;
    return Math.min(wanted, this.plan.runningAt(this.#consumer.concurrency) + passedOn);
  }

  /** The stage has no dead letters of its own, and leaves most retries to the store. */
  #compose(): ReturnType<typeof compose<T>> {
    const { work, options, retry, retriesInPlace, kind, isBatched } = this.plan;
    const policies = {
      ...options,
      retry: retriesInPlace ? retry : { ...retry, attempts: 1 },
      onRetry: this.#settler.redelivery.onRetry,
      deadLetter: undefined,
    };
    const pickerOf = (consumer: Consumer<T>): Picker<T> => {
      const own = kind.picker?.(consumer);
      return {
        pick: () => {
          if (this.#storeConsumer.isStale) return undefined;
          return own ? own.pick() : consumer.takeNext();
        },
        release: (slot) => own?.release?.(slot),
        flush: () => own?.flush?.(),
        handlerFor: (slot, handler) =>
          withStoredContext(slot, own?.handlerFor?.(slot, handler) ?? handler, isBatched),
      };
    };
    const identify = (slot: SlotView<T>): string =>
      JSON.stringify(DeliveredItem.allOf(slot).map(({ delivery }) => delivery.id));
    const { onWait } = this.#waiting;
    return compose(work, policies, { ...kind, picker: pickerOf, onWait, identify });
  }

  readonly #ended = (item: DeliveredItem<T>, outcome: Outcome, why: unknown): void => {
    this.#items.delete(item.delivery);
    if (!item.group) this.#inCompany--;
    this.#settler.settle(item, outcome, why);
  };

  #releaseIfWaiting(delivery: Delivery): void {
    this.#settler.release(delivery);
    if (delivery !== this.#suspect || !this.#isSuspectWaiting) return;
    this.#isSuspectWaiting = false;
    this.confirmations.release(delivery);
    this.#clearSuspect(delivery);
  }

  /** Brings the store consumer in line with what the consumer's policies have become. */
  #steer(): void {
    const { stage } = this;
    this.#waiting.review(this.#consumer);
    if (stage.isClosed) return;
    const size = this.#wantedSize;
    if (size !== this.#size) this.#storeConsumer.resize((this.#size = size));
    stage.ledger.resize(this.plan.windowAt(this.#consumer.concurrency));
    const { isPaused } = this.#consumer.status;
    const mayClaim = !isPaused && !this.window.isPaused && !this.#suspect;
    if (mayClaim && this.#state !== 'claiming') {
      this.#state = 'claiming';
      this.#storeConsumer.resume();
    } else if (!mayClaim && this.#state === 'claiming') void this.#pause();
    // Other consumers can use what waits here, and the keys that wait for that.
    if (isPaused && stage.oldest && !this.plan.keepsOrder) this.recall([...this.#items.keys()]);
  }

  #pause(isStop = false): Promise<void> {
    if (this.#state === 'claiming') this.#state = 'paused';
    return this.#storeConsumer.pause(isStop);
  }

  #stopClaiming(): void {
    this.confirmations.beginStop();
    this.window.unsubscribe();
    void this.#pause(true);
    if (this.#isSuspectWaiting) this.confirmations.release(this.#suspect as Delivery);
    this.#isSuspectWaiting = false;
    for (const delivery of this.#settler.waiting.keys()) this.#settler.release(delivery);
  }

  async #isolate(suspect: Delivery): Promise<void> {
    this.#suspect = suspect;
    this.#isSuspectWaiting = true;
    await this.#pause();
    await this.confirmations.answered();
    if (this.stage.isClosed || !this.#isSuspectWaiting) return;
    this.#isSuspectWaiting = false;
    this.#accept(suspect);
  }

  /** Claims again once the store knows a suspect's outcome, which the next one could cut off. */
  #clearSuspect(delivery: Delivery): void {
    if (delivery !== this.#suspect) return;
    void this.confirmations.answered().then(() => {
      this.#suspect = undefined;
      this.stage.run();
    });
  }

  #accept(delivery: Delivery): void {
    const { decode } = this.queue;
    let item;
    try {
      const json = this.codec.decode(delivery.body);
      item = decode ? decode(json) : (json as T);
    } catch (error) {
      return this.#reject(delivery, 'undecodable', error);
    }
    // `decode` is user code, and may have stopped the queue.
    if (this.stage.isClosed) return this.confirmations.release(delivery);
    this.source.open();
    this.send(delivery, item, this.plan.retry.requeue ? delivery.attempts + 1 : 1);
  }

  /** Dead-letters an item that no handler may see. It still counts, as accepted and failed. */
  #reject(delivery: Delivery, reason: DeadLetter['reason'], error: unknown): void {
    const { stage } = this;
    const entry = stage.measure(undefined as T);
    stage.inside(() => {
      this.source.open();
      this.#settler.deadLetter(delivery, reason, error);
      stage.accept(entry);
      stage.cancel(entry, error, 'failed');
    });
  }

  #closeIfAnswered(): void {
    if (this.source.items.unacknowledged > 0 || this.#state !== 'paused') return;
    this.#state = 'closing';
    void this.#storeConsumer
      .pause()
      .then(() => this.confirmations.answered())
      .then(() => this.#storeConsumer.close(false))
      .then(() => this.#end(true));
  }

  /** @param isClosed - If not, a shutdown waits no longer. */
  #end(isClosed: boolean): void {
    const { scope, source } = this;
    const { error } = this.confirmations;
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    if (!isClosed) void this.#storeConsumer.close(true);
    if (error) this.#failAnswers(error);
    else if (!isClosed)
      scope?.addProblem({ kind: 'stage', name: this.#answersName, state: 'open' });
    source.end();
    source.release();
  }

  #failAnswers(error: unknown): void {
    this.scope?.addProblem({ kind: 'stage', name: this.#answersName, state: 'failed', error });
    this.source.abort(error);
  }

  get #answersName(): string {
    return `${this.source.name}/acknowledgements`;
  }
}
