import type { Observable } from 'rxjs';
import { runStage } from '../operators/stage-operator.js';
import { capacityFor, openStage } from '../policies/open-stage.js';
import { BUFFER_OPTIONS, checkBufferOptions } from '../policies/options.js';
import { optionalScopeOf, type StageOptions } from '../shutdown/scope-of.js';
import { checkKeys, checkObservable } from '../support/checks.js';
import { DrainAbortedError } from '../support/errors.js';
import { iterate } from './iterate.js';
import { Takers } from './takers.js';

/**
 * Ends a pipeline in a `for await` loop, `stream.pipeline` or `ReadableStream.from`, whose speed
 * paces the source. It is a stage, and takes a stage's bound and `onAbandon`.
 *
 * ```text
 * pull('abcd')    (ab)c---d---|
 * loop            a---b---c---d---|     capacity 1; the loop's body takes 4
 * ```
 *
 * Each loop subscribes anew. An item is completed when the loop asks for the next. The loop ends
 * when the source has, and throws the source's error after the last item, or an abort's at once.
 * Leaving the loop unsubscribes, and hands back the current item and the waiting ones.
 *
 * @example
 * ```ts
 * await pipeline(toAsyncIterable(lines$), createGzip(), file);
 * ```
 */
export function toAsyncIterable<T>(
  source$: Observable<T>,
  options: StageOptions<T> = {},
): AsyncIterable<T> {
  checkObservable('source$', source$);
  checkKeys('toAsyncIterable', options, BUFFER_OPTIONS);
  checkBufferOptions(options);
  const scope = optionalScopeOf(options.shutdown);
  return {
    [Symbol.asyncIterator]() {
      const stage = openStage<T>(options, options.capacity ?? capacityFor());
      const takers = new Takers(stage, true);
      runStage(takers.consumer, source$, scope, options.drain);
      return iterate(takers, (letGo) =>
        // Inside the stage, so that the source is not read further in between.
        stage.inside(() => {
          letGo();
          stage.abort(new DrainAbortedError('the loop was left'));
        }),
      );
    },
  };
}
