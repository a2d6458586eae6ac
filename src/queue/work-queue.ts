import {
  type Observable,
  finalize,
  first,
  firstValueFrom,
  type ObservableInput,
  type Subscriber,
} from 'rxjs';
import { checkKeys, checkOptional, checkType, refuse } from '../support/checks.js';
import type { Claim } from '../policies/claim.js';
import { Consumer, type ConsumerPlan } from '../engine/consumer.js';
import type { BatchContext } from '../engine/context.js';
import { DrainAbortedError } from '../support/errors.js';
import type { Abandoned } from '../engine/abandoned.js';
import type { InferredHandler, ResultOf, Returned } from '../policies/inference.js';
import { BATCH_SIZE } from '../policies/batch.js';
import { BATCH_OPTIONS, CONSUME_OPTIONS, checkGroups } from '../policies/options.js';
import type { BatchOptions, ConsumeOptions } from '../policies/options.js';
import { batchPlan, itemPlan } from '../policies/plan.js';
import { capacityFor, openStage } from '../policies/open-stage.js';
import { groupsOf } from '../policies/groups.js';
import { ByPriority } from '../policies/priority.js';
import { batchOf } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import { downstreamOf } from '../engine/stage-subscriber.js';
import { PULL } from '../operators/pull.js';
import { optionalScopeOf, scopeAround } from '../shutdown/scope-of.js';
import { forOneSubscriber } from '../support/one-subscriber.js';
import { QueueLifecycle } from './lifecycle.js';
import { Senders } from './senders.js';
import { iterate } from './iterate.js';
import { checkConsumeKeys, checkQueueOptions, labeller, type WorkQueueOptions } from './options.js';
import type { Permit } from './permit.js';
import { QueueProducer, QueueSender, type Producer, type Sender } from './sender.js';
import { readStats, watchStats, type QueueStats } from './stats.js';
import { submit, submit$ } from './submit.js';
import { Takers } from './takers.js';
import { checkWaitOptions, type WaitOptions } from './waiting.js';

/**
 * A bounded queue for producers that are not Observables, such as request handlers and UI events.
 * It takes many producers and many consumers, and each item goes to one consumer. `R` is the type
 * of the handlers' results, for `submit`. It joins the `Shutdown` that spawns a consumer of it.
 *
 * @example
 * ```ts
 * const queue = new WorkQueue<Order>({ name: 'orders' });
 * shutdown.spawn('save', () => queue.consume(save, { concurrency: 4 }));
 * await queue.put(order);
 * ```
 */
export class WorkQueue<T, R = unknown> implements Sender<T>, AsyncIterable<T> {
  /** The stats now and after each change. It completes when the queue has ended. */
  readonly stats$: Observable<QueueStats>;
  readonly #options: WorkQueueOptions<T>;
  readonly #lifecycle: QueueLifecycle<T>;
  readonly #stage: Stage<T>;
  readonly #senders: Senders<T>;
  readonly #sender: Sender<T>;
  #takers: Takers<T> | undefined;
  #joined: Promise<QueueStats> | undefined;
  /** The items that `abort` has returned. */
  readonly #returned = new WeakSet<Abandoned<T>>();

  constructor(options: WorkQueueOptions<T> = {}) {
    checkQueueOptions(options);
    const { name = 'queue', capacity = capacityFor(), maxWaiting = 10_000, priority } = options;
    const scope = optionalScopeOf(options.shutdown);
    const extras = {
      makeRanking: priority && (() => new ByPriority<T>()),
      labelOf: labeller(options),
    };
    const stage = openStage({ ...options, name }, capacity, extras);
    const senders = new Senders(stage, maxWaiting, options.latestBy && new Map(), groupsOf(stage));
    const isConsumed = (): boolean =>
      stage.consumers.some((consumer) => consumer !== this.#takers?.consumer) ||
      this.#takers?.isInUse === true;
    this.#options = options;
    this.#stage = stage;
    this.#senders = senders;
    this.#lifecycle = new QueueLifecycle(stage, senders, isConsumed, options.drain === 'running');
    this.#sender = new QueueSender(stage, senders);
    this.stats$ = watchStats(senders);
    if (scope) this.#lifecycle.follow(scope);
  }

  offer(item: T): 'accepted' | 'full' | 'closed' {
    return this.#sender.offer(item);
  }

  put(item: T, options?: WaitOptions): Promise<void> {
    return this.#sender.put(item, options);
  }

  put$(item: T, options?: WaitOptions): Observable<void> {
    return this.#sender.put$(item, options);
  }

  reserve(options?: WaitOptions): Promise<Permit<T>> {
    return this.#sender.reserve(options);
  }

  feed(source: ObservableInput<T>): Observable<never> {
    return this.#sender.feed(source);
  }

  /**
   * Waits for room as `put` does, and then until all later stages are done with the item too. It
   * resolves with the last result of this queue's handler. It rejects with a handler's error, or with
   * why the item was refused, dropped or handed back; at an abort it does so at once.
   *
   * `timeoutMs` limits the wait for room. `signal` cancels the item wherever it is: it counts as
   * dropped, and its handler's signal aborts. It is too late to cancel one that is in `deadLetter`.
   * In a batch, each item gets the batch's result. A handler's promise may yet succeed after a
   * rejection.
   */
  submit(item: T, options?: WaitOptions): Promise<R> {
    return submit(this.#senders, item, options);
  }

  /** `submit` on subscription, which emits every result of the item. Unsubscribing cancels it. */
  submit$(item: T, options?: WaitOptions): Observable<R> {
    return submit$(this.#senders, item, options);
  }

  /** Makes a handle that can still send while the queue is closing. Release it when done. */
  producer(name: string): Producer<T, R> {
    checkType('name', name, 'string');
    return new QueueProducer<T, R>(this.#stage, this.#senders, name);
  }

  /**
   * Once subscribed, handles items and emits the results. It completes when the queue is closed and
   * drained, and fails if that is aborted. If it fails or is unsubscribed, only the items that it
   * had started are abandoned. With no `onAbandon`, the queue keeps those for `abort` or the
   * report. It takes one subscriber at a time.
   */
  consume<V extends R = never, O extends Returned<R> = void>(
    handler: InferredHandler<T, V, O>,
    options: ConsumeOptions<T> = {},
  ): Observable<ResultOf<V, O>> {
    checkConsumeKeys('consume', options, CONSUME_OPTIONS);
    return this.#consume(itemPlan(handler, options), options);
  }

  /** `consume` for batches, which form as in `boundedBatchMap`. */
  consumeBatches<V extends R = never, O extends Returned<R> = void>(
    handler: InferredHandler<T[], V, O, unknown, BatchContext>,
    options: BatchOptions<T> = {},
  ): Observable<ResultOf<V, O>> {
    checkConsumeKeys('consumeBatches', options, BATCH_OPTIONS);
    refuse(this.#options.capture, 'capture does not combine with batches, which mix contexts.');
    const { capacity } = this.#options;
    const { size = Math.min(BATCH_SIZE, capacity ?? Infinity) } = options;
    return this.#consume(batchPlan(handler, { ...options, size }, capacity), options, size);
  }

  /**
   * Waits for an item, which you must then settle. Rejects with `QueueClosedError` once the queue is
   * closed and empty, or with the signal's reason; no item is lost either way.
   */
  take(options: Pick<WaitOptions, 'signal'> = {}): Promise<Claim<T>> {
    return new Promise((resolve, reject) => {
      checkWaitOptions(options);
      refuse(
        'timeoutMs' in options,
        'take has no timeoutMs. Pass signal: AbortSignal.timeout(ms).',
      );
      this.#useTakers().take(options.signal, (claim) => resolve(claim), reject);
    });
  }

  /**
   * Yields plain items. One is completed when the loop asks for the next, and interrupted if the
   * loop is left. The loop ends when the queue is closed and empty, and throws if it is aborted.
   */
  [Symbol.asyncIterator](): AsyncIterableIterator<T> {
    return iterate(this.#useTakers(), (letGo) => {
      letGo();
      this.#lifecycle.consumerLeft();
    });
  }

  /** @internal */
  [PULL](): Observable<T> {
    return this.#consume(
      itemPlan((item) => [item], {}),
      {},
    );
  }

  /**
   * Refuses new items and releases blocked senders. What was accepted is still consumed.
   *
   * With `afterProducers`, handles may go on sending, and the queue closes when all are released.
   */
  close(options: { afterProducers?: boolean } = {}): void {
    checkKeys('close', options, ['afterProducers']);
    const { afterProducers = false } = options;
    checkOptional('boolean', { afterProducers });
    this.#lifecycle.close(afterProducers);
  }

  /**
   * Stops at once: interrupts the running items, wakes every waiter, and fails the consumers with
   * `DrainAbortedError`.
   *
   * @returns The items that it abandons, which `onAbandon` gets too, after any that consumers left
   * earlier with no `onAbandon` to take them.
   */
  abort(reason?: unknown): Abandoned<T>[] {
    const stage = this.#stage;
    const outer = stage.enter();
    const earlier = [...stage.leftovers.untaken];
    const error = new DrainAbortedError(`"${stage.name}" was aborted`, reason);
    const items = [...earlier, ...stage.abort(error, true)].filter(
      (item) => !this.#returned.has(item) && this.#returned.add(item),
    );
    stage.leave(outer);
    return items;
  }

  /**
   * Removes the items that have not started, and leaves the queue open. They count as dropped, and
   * a `submit` of one rejects with an `AbortError`.
   *
   * @returns Those items, oldest first.
   */
  clear(): T[] {
    const stage = this.#stage;
    const reason = new DOMException(`"${stage.name}" was cleared.`, 'AbortError');
    const entries = batchOf(stage.oldest);
    const items = entries.map(({ item }) => item);
    stage.inside(() => entries.forEach((entry) => stage.cancel(entry, reason)));
    return items;
  }

  /** Resolves with the stats once nothing is queued or running. Check `abandoned` to tell how. */
  join(): Promise<QueueStats> {
    const isIdle = ({ queued, running, waiting }: QueueStats): boolean =>
      queued + running === 0 && (waiting === 0 || this.#stage.isFull);
    const stats = readStats(this.#senders);
    if (isIdle(stats)) return Promise.resolve(stats);
    const idle$ = this.stats$.pipe(
      first(isIdle),
      finalize(() => (this.#joined = undefined)),
    );
    return (this.#joined ??= firstValueFrom(idle$));
  }

  /**
   * Starts no more items until `resume`. Closing, or a shutdown's request, lifts it for good.
   * Unlike `paused$`, it lets retries run.
   */
  pause(): void {
    this.#lifecycle.pause();
  }

  resume(): void {
    this.#lifecycle.resume();
  }

  stats(): QueueStats {
    return readStats(this.#senders);
  }

  #consume<O>(plan: ConsumerPlan<T>, options: ConsumeOptions<T>, size = 1): Observable<O> {
    const { key, ordered } = options;
    checkGroups(this.#options, options);
    refuse(
      this.#options.priority && (key ?? ordered),
      'priority does not combine with key or ordered.',
    );
    const stage = this.#stage;
    return forOneSubscriber<O>((subscriber) => {
      const consumer = new Consumer(stage, subscriber as Subscriber<unknown>, plan, false);
      const scope = scopeAround(downstreamOf(subscriber));
      const outer = stage.enter();
      if (this.#options.capacity === undefined) {
        stage.ledger.resize(Math.max(stage.capacity, capacityFor(plan.concurrency, size)));
      }
      this.#lifecycle.consumerCame();
      subscriber.add(() => {
        consumer.unsubscribe();
        this.#lifecycle.consumerLeft();
      });
      consumer.begin();
      if (scope) this.#lifecycle.runUnder(scope, consumer);
      stage.leave(outer);
    });
  }

  #useTakers(): Takers<T> {
    this.#lifecycle.consumerCame();
    if (this.#takers) return this.#takers;
    this.#takers = new Takers(this.#stage, false);
    this.#takers.consumer.begin();
    return this.#takers;
  }
}
