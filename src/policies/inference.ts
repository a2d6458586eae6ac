/*
 * How a stage's types are inferred. Each stage has four type parameters:
 *
 * - `T` is what its callbacks take and `R` is what it emits. Users may give these two.
 * - `O` is what the handler returns, as a whole, so that a union of Observables stays a union.
 * - `S` is what the source emits, which may be more than an annotated callback asks for.
 */
import type { InteropObservable, Observable, ReadableStreamLike } from 'rxjs';
import type { HandlerContext } from '../engine/context.js';

/** What is flattened into results, when a handler returns it. */
type Many<R> =
  | Observable<R>
  | InteropObservable<R>
  | PromiseLike<R>
  | readonly R[]
  | IterableIterator<R>
  | AsyncIterable<R>
  | ReadableStreamLike<R>;

/** A result that a handler can return as it is, because it would not be flattened. */
type One<R> = R extends Many<unknown> ? never : Given<R>;

/** Whatever a handler may return. */
export type Returned<R = unknown> = Many<R> | One<R> | void;

/** What a stage emits. */
export type ResultOf<R, O> = R | (O extends Many<infer V> ? V : O extends void ? never : O);

/** What a callback gets. An annotation on it settles `T`, and takes nothing away from `S`. */
export type ItemOf<T, S> = T & Given<S>;

/** `NoInfer`, which TypeScript has only from 5.4. */
export type Given<S> = [S][S extends unknown ? 0 : never];

/**
 * A `Handler` of `Input`, whose result is inferred as by `concatMap`. `void` is left to `O`: if all
 * of a generic `Handler`'s result matched the rest, the compiler would give all of it to `O` too.
 */
export type InferredHandler<Input, R, O, T = unknown, Context = HandlerContext> = (
  item: Input,
  context: Context,
) => Many<R> | One<R> | O | Uninferred<T, R, O>;

/**
 * When an option is wrong, the compiler stops before it has inferred anything from the handler, and
 * reports the first argument that does not fit. This lets the handler fit, so the option is named.
 */
type Uninferred<T, R, O> = [unknown, R, O] extends [T, never, void] ? Returned : never;
