import type { Observable, Subscription, Unsubscribable } from 'rxjs';
import { publishing } from './demand.js';
import { ItemTooLargeError, QueueFullError } from '../support/errors.js';
import type { Entry } from './ledger.js';
import { drop, push } from './overflow.js';
import type { Stage } from './stage.js';
import { observe } from '../support/user-code.js';

export interface Feed<T> {
  /** Unsubscribing it stops the feed. */
  subscription: Subscription;
  measure(item: T): Entry<T>;
  /** The source has ended, or was stopped because an item had to be refused. */
  end(failure?: { error: unknown }): void;
}

/** Subscribes to a source under a stage's demand, and moves its items into the stage. */
export function feed<T>(stage: Stage<T>, source: Observable<T>, options: Feed<T>): void {
  const { demand } = stage;
  const { overflow = 'error' } = stage.options;
  let upstream: Unsubscribable;

  const stop = (): void => stage.guard(() => upstream.unsubscribe());
  const end = (failure?: { error: unknown }): void => {
    stop();
    options.end(failure);
  };
  const refuse = (item: T, failure?: { error: unknown }): void => {
    if (failure) stop();
    stage.ledger.refuse();
    drop(stage, item);
    if (failure) end(failure);
  };
  const unmeasured = (item: T, error: unknown): void =>
    refuse(
      item,
      error instanceof ItemTooLargeError && overflow !== 'error' ? undefined : { error },
    );
  const overflowed = (item: T): void => {
    if (overflow !== 'error') return refuse(item);
    const advice = 'Pace the source with pull(), raise capacity, or set overflow.';
    refuse(item, { error: new QueueFullError(stage.name, item, advice) });
  };
  const next = (item: T): void => {
    let entry;
    try {
      entry = options.measure(item);
    } catch (error) {
      return unmeasured(item, error);
    }
    if (!push(stage, entry)) overflowed(item);
  };

  const { subscribing } = demand;
  demand.subscribing = true;
  publishing(demand, () =>
    observe(source, { next, error: (error) => end({ error }), complete: end }, (subscription) => {
      upstream = subscription;
      options.subscription.add(subscription);
    }),
  );
  demand.subscribing = subscribing;
  stage.run();
}
