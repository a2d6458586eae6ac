/* The options that change a consumer while it runs. */
import { from, take, type Observable, type ObservableInput } from 'rxjs';
import type { Consumer } from '../engine/consumer.js';
import { checkCount, checkType } from '../support/checks.js';
import { ask } from '../support/user-code.js';
import type { Hold } from './attempt-queue.js';

/** Applies each value inside the stage. A bad one, or an error, is reported and changes nothing. */
export function follow<T, V>(
  consumer: Consumer<T>,
  option: string,
  values$: Observable<V>,
  apply: (value: V) => void,
): void {
  consumer.onStop(
    values$.subscribe({
      next: (value) => consumer.inside(() => ask(consumer, option, () => apply(value))),
      error: (error) => consumer.report(option, error),
    }),
  );
}

export function followConcurrency<T>(consumer: Consumer<T>, limits$: Observable<number>): void {
  follow(consumer, 'concurrency$', limits$, (limit) =>
    consumer.pool.resize(checkCount('concurrency', limit)),
  );
}

export function followUntil<T>(consumer: Consumer<T>, notifier: ObservableInput<unknown>): void {
  const first$ = ask(consumer, 'until', () => from(notifier).pipe(take(1)));
  if (first$) follow(consumer, 'until', first$, () => consumer.retire());
}

export function followPause<T>(consumer: Consumer<T>, paused$: Observable<boolean>): Hold {
  let isPaused = false;
  follow(consumer, 'paused$', paused$, (value) => {
    checkType('paused', value, 'boolean');
    isPaused = value;
  });
  return { holds: () => isPaused };
}
