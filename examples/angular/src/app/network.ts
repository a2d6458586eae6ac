import { HttpErrorResponse } from '@angular/common/http';
import {
  TimeoutError,
  catchError,
  fromEvent,
  map,
  merge,
  of,
  pipe,
  throwError,
  timeout,
  type MonoTypeOperatorFunction,
} from 'rxjs';

/** For a consumer's `paused$`, so that being offline spends no attempts. */
export const offline$ = merge(
  of(0),
  fromEvent(window, 'online'),
  fromEvent(window, 'offline'),
).pipe(map(() => !navigator.onLine));

export const NO_RECEIPT = 'The answer had no receipt, so it may not have come from the server.';

/** A request that failed. Its message gives the cause in a user's words. */
export class RequestError extends Error {
  /** @param status - That of the answer, or 0 if there was none. */
  constructor(
    message: string,
    readonly status = 0,
  ) {
    super(message);
  }
}

/** Gives a request a time limit, and makes it fail with a `RequestError`. */
export function answeredWithin<T>(limitMs: number): MonoTypeOperatorFunction<T> {
  return pipe(
    timeout(limitMs),
    catchError((error) => throwError(() => explain(error))),
  );
}

function explain(error: unknown): RequestError {
  if (error instanceof TimeoutError) return new RequestError('The server did not answer in time.');
  const status = error instanceof HttpErrorResponse ? error.status : 0;
  if (status === 0) return new RequestError('The server could not be reached.');
  if (status < 300) return new RequestError(NO_RECEIPT, status);
  if (status === 413) return new RequestError('The server refused it as too large (413).', status);
  const cause = status < 500 ? 'The server refused it' : 'The server had a fault';
  return new RequestError(`${cause} (${status}).`, status);
}
