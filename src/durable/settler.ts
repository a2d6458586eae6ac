/*
 * Tells the store how each of a consumer's items has ended, once every stage is done with it.
 *
 * Invariant: every delivery is settled exactly once. Done is acknowledged, failed is tried again or
 * dead-lettered, and any other is postponed or released.
 */
import { noop, type Unsubscribable } from 'rxjs';
import type { AckSource } from '../engine/ack-source.js';
import type { Outcome } from '../engine/acknowledger.js';
import type { Stage } from '../engine/stage.js';
import { attend } from '../support/user-code.js';
import type { Confirmations } from './confirmations.js';
import type { ConsumePlan } from './consume-options.js';
import { letterOf } from './dead-letter.js';
import type { DeadLetter, DurableQueueOptions } from './interfaces.js';
import { RedeliveryPolicy } from './redelivery.js';
import type { Codec, Delivery } from './store.js';
import { tellListeners, type DeliveredItem } from './delivered-item.js';
import type { ClaimWindow } from './window.js';

/** What a settler needs of its consumer. */
export interface SettlerOwner<T> {
  readonly queue: DurableQueueOptions<T>;
  readonly plan: ConsumePlan<T>;
  readonly codec: Codec;
  readonly stage: Stage<T>;
  readonly source: AckSource;
  readonly window: ClaimWindow;
  readonly confirmations: Confirmations;
  /** Gives the stage another attempt at a delivery that it still holds. */
  send(delivery: Delivery, item: T, attempt: number): void;
  /** The store has been told of a delivery. */
  settled(delivery: Delivery): void;
  /** A dead letter is being stored that no callback hears of. */
  unheard(letter: DeadLetter, error: unknown): void;
  stop(): void;
  fail(error: unknown): void;
}

export class Settler<T> {
  readonly redelivery: RedeliveryPolicy<T>;
  /** The deliveries whose next attempt cannot wait in the store, each with its timer. */
  readonly waiting = new Map<Delivery, Unsubscribable>();

  constructor(private readonly consumer: SettlerOwner<T>) {
    this.redelivery = new RedeliveryPolicy(consumer.plan, consumer.stage);
  }

  settle(ended: DeliveredItem<T>, outcome: Outcome, why: unknown): void {
    const { consumer } = this;
    const { delivery, postponeMs } = ended;
    if (outcome === 'failed') return this.#fail(ended, why);
    if (outcome === 'completed') {
      const failure = this.redelivery.failureOf(ended);
      if (failure) return this.#fail(ended, failure.error);
      consumer.window.succeeded();
      return this.#tell('done', delivery, delivery.acknowledge(ended.lastResult));
    }
    if (postponeMs !== undefined) return this.#postpone(delivery, postponeMs, delivery.attempts);
    // What hands one item back would do the same to the next.
    if (outcome === 'abandoned') consumer.stop();
    this.#tell('handedBack', delivery, delivery.release());
  }

  /** Puts back a delivery that waits for its next attempt. */
  release(delivery: Delivery): void {
    this.waiting.get(delivery)?.unsubscribe();
    if (this.waiting.delete(delivery)) this.#tell('handedBack', delivery, delivery.release());
  }

  deadLetter(
    delivery: Delivery,
    reason: DeadLetter['reason'],
    error: unknown,
    attempts = delivery.attempts,
  ): void {
    const { codec, queue, plan, stage } = this.consumer;
    const { id, key, body } = delivery;
    const letter = letterOf({ id, key, attempts, body: codec.print(body), reason }, error);
    const isHeard = queue.onDeadLetter ?? (reason === 'failed' && plan.options.deadLetter);
    if (!isHeard) this.consumer.unheard(letter, error);
    const report = (fault: unknown): void => stage.report('onDeadLetter', fault);
    const announce = (isConfirmed: boolean): boolean => {
      if (isConfirmed) attend(() => queue.onDeadLetter?.(letter), noop, report);
      return isConfirmed;
    };
    this.#tell('failed', delivery, delivery.deadLetter(letter).then(announce));
  }

  #fail(failed: DeliveredItem<T>, error: unknown): void {
    const { consumer } = this;
    const { stage, plan, source } = consumer;
    const { delivery, item, attempt } = failed;
    consumer.window.failed(delivery.id, !failed.hasFailedAtOrigin && !stage.isClosed);
    const delayMs = this.redelivery.delayAfter(failed, error);
    if (delayMs === undefined) return this.#giveUp(failed, error);
    if (plan.retry.requeue) return this.#postpone(delivery, delayMs, attempt);
    if (stage.isClosed) return this.#tell('handedBack', delivery, delivery.release());
    const again = (): void => {
      this.waiting.delete(delivery);
      source.items.retried++;
      consumer.send(delivery, item, attempt + 1);
    };
    this.waiting.set(delivery, stage.after(delayMs, again));
    stage.run();
  }

  /** If `deadLetter` fails, the letter is still stored, and the stream fails. */
  #giveUp({ delivery, item, attempt }: DeliveredItem<T>, error: unknown): void {
    const { consumer } = this;
    const deadLetter = (): void => this.deadLetter(delivery, 'failed', error, attempt);
    attend(
      () => consumer.plan.options.deadLetter?.(item, error),
      deadLetter,
      (fault) => {
        consumer.fail(fault);
        deadLetter();
      },
    );
  }

  #postpone(delivery: Delivery, delayMs: number, attempts: number): void {
    this.#tell('retried', delivery, (delivery as Required<Delivery>).postpone(delayMs, attempts));
  }

  #tell(
    outcome: Parameters<AckSource['count']>[0],
    delivery: Delivery,
    answer: Promise<boolean>,
  ): void {
    const { consumer } = this;
    const isHandled = outcome === 'done' || outcome === 'failed';
    consumer.confirmations.expect(answer, delivery, isHandled);
    consumer.source.count(outcome);
    tellListeners(delivery, outcome !== 'handedBack');
    consumer.settled(delivery);
    consumer.source.release();
  }
}
