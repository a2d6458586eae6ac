import { concatMap, throwError, timer } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { taking } from '../../marble-tests/helpers';

export const failing = (error: unknown = 'down', ms = 1) =>
  timer(ms).pipe(concatMap(() => throwError(() => error)));

/**
 * Runs a program in virtual time. `logged(handler)` notes each call, as in `'a@0'`.
 *
 * @returns Those notes.
 */
export function startsOf(program) {
  const starts: string[] = [];
  const scheduler = new TestScheduler(() => {});
  const now = () => scheduler.now();
  const logged =
    (handler: (item, context) => unknown = taking(1)) =>
    (item, context) => {
      starts.push(`${[item].flat().join('+')}@${now()}`);
      return handler(item, context);
    };
  const at = (ms, action) => timer(ms).subscribe(() => action());
  scheduler.run(() => void program({ logged, at, now }));
  return starts.join(' ');
}

export const range = (count) => Array.from({ length: count }, (_, index) => index);
