/*
 * `DurableQueue`, on any store: the sending side, and the life of the queue.
 *
 * Invariants:
 * - A `put` resolves only on the store's word, and counts against `maxWaiting` until the store has
 *   answered, even if its caller has stopped waiting.
 * - A `put` is taken while any consumer drains: a refusal would make a dead letter of a good item.
 * - The store is closed last, after every `put` and every consumer.
 */
import type { Observable, Subscriber } from 'rxjs';
import { check, checkCount, checkKeys, checkOptional } from '../support/checks.js';
import { ItemTooLargeError, QueueClosedError, QueueFullError } from '../support/errors.js';
import { downstreamOf } from '../engine/stage-subscriber.js';
import { optionalScopeOf, scopeAround } from '../shutdown/scope-of.js';
import type { Scope } from '../shutdown/scope.js';
import { countUntil } from './backlog.js';
import { checkLabel, codecOf } from './encoding.js';
import { DuplicateIdError, StoreError } from './errors.js';
import { lacks } from './features.js';
import { forOneSubscriber } from '../support/one-subscriber.js';
import { batchPlan, itemPlan, type ConsumePlan } from './consume-options.js';
import { pack } from './encode-message.js';
import { Pending } from './pending.js';
import type {
  DurableBatchHandler,
  DurableBatchOptions,
  DurableConsumeOptions,
  DurableHandler,
  DurablePutOptions,
  DurableQueue,
  DurableQueueOptions,
  DurableStats,
  StoredDeadLetter,
} from './interfaces.js';
import { isSameItem } from './same-item.js';
import { SUSPECT_CRASHES, StoreSource } from './source.js';
import type { EncodedMessage, PutAnswer, Store } from './store.js';

const QUEUE_KEYS = [
  'name',
  'capacity',
  'shutdown',
  'maxWaiting',
  'maxCrashes',
  'decode',
  'onDeadLetter',
];

/**
 * Backends call it first, so that bad options leave the store untouched.
 *
 * @param ownKeys - The options that only this backend takes.
 */
export function checkDurableOptions<T>(
  owner: string,
  options: DurableQueueOptions<T>,
  ownKeys: readonly string[] = [],
): void {
  checkKeys(owner, options, [...QUEUE_KEYS, ...ownKeys]);
  const { name, capacity, maxWaiting, maxCrashes, decode, onDeadLetter } = options;
  checkLabel('name', name, 200);
  if (capacity !== undefined) checkCount('capacity', capacity);
  if (maxWaiting !== undefined) checkCount('maxWaiting', maxWaiting);
  if (maxCrashes !== undefined) checkCount('maxCrashes', maxCrashes, SUSPECT_CRASHES + 1);
  checkOptional('function', { decode, onDeadLetter });
  optionalScopeOf(options.shutdown);
}

/** What every durable queue is, whatever its store. */
export abstract class StoreQueue<T, S = T> implements DurableQueue<T, S> {
  readonly #store: Store;
  readonly #options: DurableQueueOptions<S>;
  /** The puts that the store has yet to answer, each as its `reject`. */
  readonly #puts = new Pending<(error: unknown) => void>();
  readonly #consumers = new Pending<StoreSource<S>>();
  readonly #scope: Scope | undefined;
  /** The shutdown that it closes with. */
  #root: Scope | undefined;
  #removeHook: (() => void) | undefined;
  #isOpen = true;
  #closed: Promise<void> | undefined;

  protected constructor(store: Store, options: DurableQueueOptions<S>) {
    this.#store = store;
    this.#options = options;
    this.#scope = optionalScopeOf(options.shutdown);
    if (this.#scope) this.#closeWith(this.#scope);
  }

  put(item: T, options: DurablePutOptions = {}): Promise<void> {
    return new Promise((resolve, reject) => {
      const { name, maxWaiting = 10_000 } = this.#options;
      const message = this.admit(item, options);
      const { signal } = options;
      if (this.#puts.size >= maxWaiting) {
        const advice = `${maxWaiting} puts wait for the store already (maxWaiting). Await each put.`;
        throw new QueueFullError(name, item, advice);
      }
      const stored = this.#store.put(message);
      const abort = (): void => reject(signal?.reason);
      const forget = (): void => {
        signal?.removeEventListener('abort', abort);
        this.#puts.delete(reject);
      };
      signal?.addEventListener('abort', abort);
      this.#puts.add(reject);
      stored.then(
        (answer) => {
          forget();
          const refusal = this.refusalOf(answer, item, message, options);
          if (refusal) reject(refusal);
          else resolve();
        },
        (error) => {
          forget();
          // A broker that refuses a body knows nothing of its item.
          reject(
            error instanceof ItemTooLargeError ? new ItemTooLargeError(error.message, item) : error,
          );
        },
      );
    });
  }

  async remove(id: string): Promise<boolean> {
    checkLabel('id', id);
    return this.#store.remove?.(id) ?? lacks(this.#store, 'remove');
  }

  consume<R = never>(
    handler: DurableHandler<S, R>,
    options: DurableConsumeOptions<S> = {},
  ): Observable<R> {
    return this.#stream(itemPlan(this.#store, handler, options));
  }

  consumeBatches<R = never>(
    handler: DurableBatchHandler<S, R>,
    options: DurableBatchOptions<S> = {},
  ): Observable<R> {
    return this.#stream(batchPlan(this.#store, handler, options));
  }

  #stream<R>(plan: ConsumePlan<S>): Observable<R> {
    return forOneSubscriber<R>((subscriber) => {
      const scope = this.#scope ?? scopeAround(downstreamOf(subscriber));
      if (!this.#isOpen || scope?.isStopping) return subscriber.complete();
      if (scope && !this.#removeHook) this.#closeWith(scope.root);
      const consumer = new StoreSource(
        this.#store,
        this.#options,
        plan,
        scope,
        subscriber as Subscriber<unknown>,
      );
      this.#consumers.add(consumer);
      consumer.source.lifetime.add(() => this.#consumers.delete(consumer));
    });
  }

  join(): Promise<void> {
    return countUntil(this.#store, (stats) => {
      if (!this.#isOpen || this.#root?.isStopping) return true;
      if (!stats || [...this.#consumers].some(({ claimed }) => claimed > 0)) return false;
      return stats.ready + stats.delayed + (stats.claimed ?? 0) === 0;
    });
  }

  async stats(): Promise<DurableStats> {
    return this.#store.stats();
  }

  async deadLetters(page: { limit?: number; offset?: number } = {}): Promise<StoredDeadLetter[]> {
    checkKeys('deadLetters', page, ['limit', 'offset']);
    const { limit = 100, offset = 0 } = page;
    checkCount('limit', limit);
    checkCount('offset', offset, 0);
    return this.#store.deadLetters?.(limit, offset) ?? lacks(this.#store, 'deadLetters');
  }

  async requeueDeadLetter(id: string): Promise<boolean> {
    checkLabel('id', id);
    return this.#store.requeueDeadLetter?.(id) ?? lacks(this.#store, 'requeueDeadLetter');
  }

  async requeueDeadLetters(): Promise<number> {
    return this.#store.requeueDeadLetters?.() ?? lacks(this.#store, 'requeueDeadLetters');
  }

  async deleteDeadLetter(id: string): Promise<boolean> {
    checkLabel('id', id);
    return this.#store.deleteDeadLetter?.(id) ?? lacks(this.#store, 'deleteDeadLetter');
  }

  async deleteDeadLetters(): Promise<number> {
    return this.#store.deleteDeadLetters?.() ?? lacks(this.#store, 'deleteDeadLetters');
  }

  close(): Promise<void> {
    this.#isOpen = false;
    return (this.#closed ??= this.#close());
  }

  /** @internal Throws unless the queue takes this put. */
  protected admit<B>(item: T, options: DurablePutOptions): EncodedMessage<B> {
    const message = pack<B>(this.#store, item, options);
    const { signal } = options;
    check(!signal || signal instanceof AbortSignal, 'signal', 'an AbortSignal', signal);
    signal?.throwIfAborted();
    if (this.#isOpen || this.#consumers.size > 0) return message;
    throw new QueueClosedError(this.#options.name, item, 'Put it in a queue that is still open.');
  }

  /** @internal Why a put that the store has answered so must fail, if it must. */
  protected refusalOf(
    answer: PutAnswer<unknown>,
    item: T,
    { id, body }: EncodedMessage<unknown>,
    { ifExists }: DurablePutOptions,
  ): Error | undefined {
    const { name, capacity } = this.#options;
    if (!answer) return new QueueFullError(name, item, `It holds ${capacity}. Try again later.`);
    if (answer === true || ifExists === 'ignore') return undefined;
    const isSame = isSameItem(codecOf(this.#store), body, answer.existing);
    return isSame ? undefined : new DuplicateIdError(name, id);
  }

  /** The hooks of this phase end before any deferred resource, such as the connection, is closed. */
  #closeWith(scope: Scope): void {
    const run = (signal: AbortSignal): Promise<void> => {
      signal.addEventListener('abort', () => this.#giveUp());
      return this.close();
    };
    this.#root = scope;
    this.#removeHook = scope.sequence.on('resources', { name: this.#options.name, run });
  }

  async #close(): Promise<void> {
    for (const consumer of this.#consumers) consumer.stop();
    await this.#consumers.emptied();
    await this.#puts.emptied();
    await this.#store.close();
    this.#removeHook?.();
  }

  #giveUp(): void {
    for (const reject of this.#puts) {
      reject(new StoreError(this.#options.name, 'unconfirmed'));
      this.#puts.delete(reject);
    }
  }
}
