/*
 * Keeps a durable queue outside Angular's zone, and its user's code inside.
 *
 * Invariants:
 * - Nothing reaches the queue from inside the zone: no call, and no notification of an Observable
 *   that it follows. Any of them may set one of the store's timers, for a poll, a lease or a delayed
 *   item, which would keep the application unstable and cause change detection.
 * - User code runs in the zone from which it was given to the queue.
 * - Promises cross unchanged, since Zone.js calls back in the zone that called `then`.
 */
import { NgZone } from '@angular/core';
import { Observable, isObservable } from 'rxjs';
import { checkType } from '../support/checks.js';
import { StageSubscriber, passingOn } from '../engine/stage-subscriber.js';

type Side = <R>(work: () => R) => R;

export class ZoneBorder {
  constructor(private readonly zone: NgZone) {}

  readonly outside: Side = (work) => this.zone.runOutsideAngular(work);

  /** One of the queue's methods, for the user. */
  method<A extends unknown[], R>(call: (...args: A) => R): (...args: A) => R {
    return (...args) => this.outside(() => call(...args));
  }

  /** One of the queue's Observables, for the user. */
  stream<T>(source$: Observable<T>): Observable<T> {
    return new Observable((subscriber) =>
      bridge(source$, this.outside, this.#here()).subscribe(subscriber),
    );
  }

  /** `consume` or `consumeBatches`, for the user. */
  consumer<H, O extends object, R>(
    consume: (handler: H, options: O) => Observable<R>,
  ): (handler: H, options?: O) => Observable<R> {
    return (handler, options = {} as O) => {
      checkType('options', options, 'object');
      const entries = Object.entries(options).map(([name, value]) => [name, this.admit(value)]);
      return this.stream(consume(this.admit(handler), Object.fromEntries(entries)));
    };
  }

  /** A user's callback or Observable, for the queue. Any other value is left as it is. */
  admit<V>(value: V): V {
    const home = this.#here();
    const follow = (own: unknown): unknown =>
      isObservable(own) ? bridge(own, home, this.outside) : own;
    if (typeof value !== 'function') return follow(value) as V;
    return ((...args: unknown[]) => follow(home(() => value(...args)))) as V;
  }

  #here(): Side {
    return NgZone.isInAngularZone() ? (work) => this.zone.run(work) : this.outside;
  }
}

/** A stage subscriber, so that demand and the reason for a stop cross too. */
function bridge<T>(source$: Observable<T>, sourceSide: Side, observerSide: Side): Observable<T> {
  return new Observable((subscriber) => {
    const sink = passingOn(subscriber);
    const stageSubscriber = new StageSubscriber<T>(
      {
        ...sink,
        next: (value) => observerSide(() => sink.next(value)),
        end: (failure) => observerSide(() => sink.end(failure)),
      },
      subscriber,
    );
    subscriber.add(() => sourceSide(() => stageSubscriber.unsubscribe()));
    sourceSide(() => stageSubscriber.observe(source$));
  });
}
