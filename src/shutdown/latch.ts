import { AsyncSubject, Observable } from 'rxjs';
import { guard } from '../support/user-code.js';
import { causesOf, isError } from '../support/printable.js';

/** An event that happens once. Whoever listens later still hears it, at once. */
export class Latch<T> {
  private readonly subject = new AsyncSubject<T>();
  readonly event$ = new Observable<T>((subscriber) =>
    this.subject.subscribe((value) =>
      guard(() => {
        subscriber.next(value);
        subscriber.complete();
      }),
    ),
  );
  private controller: AbortController | undefined;
  private fired: { value: T } | undefined;

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.fired) this.controller.abort(this.fired.value);
    return this.controller.signal;
  }

  /**
   * Whether a call gave up with `error` because of the signal. Node's own calls wrap the signal's
   * reason, and `fetch` throws it as it is. A reason that is itself a failure stays one.
   */
  isAbort(error: unknown): boolean {
    if (!this.controller?.signal.aborted) return false;
    const { reason } = this.controller.signal;
    if (!isError(error)) return error === reason;
    return error.name === 'AbortError' && causesOf(error).includes(reason);
  }

  fire(value: T): void {
    if (this.fired) return;
    this.fired = { value };
    this.subject.next(value);
    this.subject.complete();
    this.controller?.abort(value);
  }
}
