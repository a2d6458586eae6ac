/*
 * All that the library reads of RxJS 7's private fields. A test pins it for every operator.
 *
 * A link is the subscriber that an operator gives to its source. It passes items on to its
 * `destination`, the next link. What an operator starts for an item, such as an inner subscription
 * or a timer, it adds to that destination.
 */
import { Subscription, type Observer } from 'rxjs';

export type Link = Observer<unknown> & Subscription;

interface SubscriberFields {
  destination?: SubscriberFields | null;
  isStopped?: boolean;
  onFinalize?: unknown;
  _complete?: unknown;
  _error?: unknown;
  _finalizers?: SubscriberFields[] | null;
}

const fieldsOf = (link: object): SubscriberFields => link;

/** A chain ends where `subscribe` was given a plain observer, as `share` does too. */
export function nextLink(link: object): Link | undefined {
  const { destination } = fieldsOf(link);
  return destination && 'add' in destination ? (destination as object as Link) : undefined;
}

/** Whether it has been completed, failed or unsubscribed. */
export function isStopped(link: object): boolean {
  return fieldsOf(link).isStopped === true;
}

/** Every operator that buffers or waits must know when its source completes. */
export function interceptsCompletion(link: object): boolean {
  return fieldsOf(link)._complete !== fieldsOf(Object.getPrototypeOf(link))._complete;
}

export function interceptsErrors(link: object): boolean {
  return fieldsOf(link)._error !== fieldsOf(Object.getPrototypeOf(link))._error;
}

/** `bufferTime` groups its timers in a bare subscription, which is no work on an item. */
export function isWork(teardown: unknown): teardown is Subscription {
  return teardown instanceof Subscription && teardown.constructor !== Subscription;
}

/**
 * Whether the operator that started `work` keeps every item until its turn, as `observeOn` and the
 * family of `mergeMap` do. The others, such as `switchMap` and `debounceTime`, choose among items.
 */
export function keepsEveryItem(link: object, work: Subscription): boolean {
  return fieldsOf(work).onFinalize !== undefined || interceptsErrors(link);
}

/** Whether the operator before `destination` has a main input that holds nothing, as `sample` has. */
export function hasPlainInput(destination: object): boolean {
  const isPlain = (link: SubscriberFields): boolean =>
    link.destination === destination && !interceptsCompletion(link);
  return fieldsOf(destination)._finalizers?.some(isPlain) ?? false;
}

type Method = 'next' | 'error' | 'complete' | 'add' | 'unsubscribe';

/** Replaces a method of one link. `wrap` is given the method as it was. */
export function intercept(
  link: Link,
  method: Method,
  wrap: (original: (value?: unknown) => void) => (value: never) => void,
): void {
  link[method] = wrap((link[method] as () => void).bind(link)) as () => void;
}

/**
 * Keeps a value on a link, under a symbol. A `WeakMap` would carry each value, and with that its whole
 * pipeline, through every minor garbage collection, which is costly where each item has a link.
 */
export class LinkField<V> {
  private readonly key = Symbol();

  get(link: object): V | undefined {
    return (link as Record<symbol, V>)[this.key];
  }

  set(link: object, value: V): V {
    return ((link as Record<symbol, V>)[this.key] = value);
  }
}
