import { from, isObservable, throwError, type Observable, type ObservableInput } from 'rxjs';
import { checkObservable } from './checks.js';

export function isPromiseLike(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

/** Keeps a callback's result if it is worth waiting for, and not, say, what `push` returned. */
export function awaitable(value: unknown): PromiseLike<unknown> | Observable<unknown> | undefined {
  return isPromiseLike(value) || isObservable(value) ? value : undefined;
}

/** Adapts an Observable of another library. The platform's own is refused, as RxJS 7 cannot read it. */
export function foreignObservable(value: unknown): Observable<unknown> | undefined {
  const shape = Object(value) as Record<PropertyKey, unknown>;
  if (typeof shape[Symbol.observable ?? '@@observable'] === 'function') {
    return from(value as ObservableInput<unknown>);
  }
  if (shape[Symbol.toStringTag] === 'Observable') checkObservable('A result', value);
  return undefined;
}

/** RxJS's `from`, with an error that says whose result it could not take. */
export function flatten<T>(result: unknown, owner: string): Observable<T> {
  try {
    return from(result as ObservableInput<T>);
  } catch {
    const takes = 'nothing, a promise, an Observable or an iterable';
    throw new TypeError(`"${owner}" must return ${takes}; got a value of type ${typeof result}.`);
  }
}

/** Calls a callback, waits for its result if that is awaitable, and tells how it went. */
export function attend(
  callback: () => unknown,
  done: () => void,
  fail: (error: unknown) => void,
): void {
  let work;
  try {
    work = awaitable(callback());
  } catch (error) {
    return fail(error);
  }
  if (work) from(work).subscribe({ complete: done, error: fail });
  else done();
}

/** Calls a user's callback. If it throws, that is reported, and there is no answer. */
export function ask<R>(
  owner: { report(callback: string, error: unknown): void },
  name: string,
  callback: () => R,
): R | undefined {
  try {
    return callback();
  } catch (error) {
    return void owner.report(name, error);
  }
}

/** RxJS throws a teardown's error at whoever unsubscribes or ends a subscriber, who must go on. */
export function guard(action: () => void, report = reportUnhandled): void {
  try {
    action();
  } catch (error) {
    report(error);
  }
}

/** Reports an error as RxJS reports one that nobody handles: see its `config.onUnhandledError`. */
export function reportUnhandled(error: unknown): void {
  throwError(() => error).subscribe();
}

/** Gives a callback's error to whoever keeps them, such as a shutdown. With nobody, it is unhandled. */
export function reportTo(
  keeper: { report(name: string, error: unknown): void } | undefined,
  name: string,
  error: unknown,
): void {
  if (keeper) keeper.report(name, error);
  else reportUnhandled(error);
}
