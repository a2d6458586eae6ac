import { HttpErrorResponse } from '@angular/common/http';
import { fromEvent, map, merge, of } from 'rxjs';

/** For a consumer's `paused$`, so that being offline spends no attempts. */
export const offline$ = merge(
  of(0),
  fromEvent(window, 'online'),
  fromEvent(window, 'offline'),
).pipe(map(() => !navigator.onLine));

/** For `retry.when`. A request that the server has refused would only be refused again. */
export function mayPass(error: unknown): boolean {
  const status = error instanceof HttpErrorResponse ? error.status : 0;
  return status < 400 || status >= 500 || status === 408 || status === 429;
}
