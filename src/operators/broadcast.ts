import {
  EMPTY,
  Observable,
  Subject,
  catchError,
  concat,
  defer,
  finalize,
  merge,
  throwError,
  type OperatorFunction,
} from 'rxjs';
import { check, checkType } from '../support/checks.js';
import { DrainAbortedError } from '../support/errors.js';
import { BroadcastSource } from './broadcast-source.js';

/** Each branch takes some of the call stack, whose overflow RxJS would swallow. */
const MAX_BRANCHES = 1_000;

/**
 * Gives every item to each branch, and merges their results. A branch is an operator with a stage
 * in it. The slowest paces the source, and with a `filter` in each they route.
 *
 * ```text
 * source      -a---b-|
 * branch 1    --A---B|
 * branch 2    ----1---(2|)
 * result      --A-1-B-(2|)     an item takes 1 in branch 1, and 3 in branch 2
 * ```
 *
 * All branches accept an item before any starts on it, so at any stop each one finishes it or hands
 * it back. When one branch fails, the stream fails, and the others hand back what they hold. It
 * takes up to 1,000 branches.
 *
 * @example
 * ```ts
 * broadcast(
 *   boundedConcatMap(appendToFile, { name: 'file' }),
 *   boundedBatchMap(insertRows, { size: 500, name: 'table' }),
 * );
 * ```
 */
export function broadcast<T, A, B = never, C = never, D = never, E = never, F = never>(
  a: OperatorFunction<T, A>,
  b?: OperatorFunction<T, B>,
  c?: OperatorFunction<T, C>,
  d?: OperatorFunction<T, D>,
  e?: OperatorFunction<T, E>,
  ...more: OperatorFunction<T, F>[]
): OperatorFunction<T, A | B | C | D | E | F>;
/** The same for a list of branches. */
export function broadcast<T, R>(...branches: OperatorFunction<T, R>[]): OperatorFunction<T, R>;
// Through a tuple type, the compiler would not carry the item's type into the branches.
export function broadcast<T>(...given: unknown[]): OperatorFunction<T, unknown> {
  const branches = given as OperatorFunction<T, unknown>[];
  const fits = branches.length > 0 && branches.length <= MAX_BRANCHES;
  check(fits, 'broadcast', `given 1 to ${MAX_BRANCHES} branches`, branches.length, 'number');
  for (const branch of branches) checkType('A branch', branch, 'function');
  return (source) =>
    new Observable((subscriber) => {
      const shared = new BroadcastSource<T>(subscriber);
      const connected$ = new Subject<never>();
      let sourceError$: Observable<never> = EMPTY;
      // Every branch drains a failed source, so its error waits for the last of them.
      const holdBack = (error: unknown): Observable<never> => {
        if (shared.hasFailedWith(error)) {
          sourceError$ = throwError(() => error);
          return EMPTY;
        }
        // A stage that is late for its shutdown aborts at once, but a gated source simply completes.
        if (error instanceof DrainAbortedError && shared.isConnecting) {
          return concat(
            connected$,
            defer(() => (shared.wasEmpty ? EMPTY : holdBack(error))),
          );
        }
        shared.stop(error);
        return throwError(() => error);
      };
      const results = branches.map((branch, index) =>
        branch(shared.input(index + 1)).pipe(
          catchError(holdBack),
          finalize(() => shared.dismiss(index + 1)),
        ),
      );
      subscriber.add(() => shared.stop());
      concat(
        merge(...results),
        defer(() => sourceError$),
      ).subscribe(subscriber);
      shared.connect(source);
      connected$.complete();
    });
}
