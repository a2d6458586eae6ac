import type { Unsubscribable } from 'rxjs';
import { after } from '../../support/clock.js';

/**
 * Notices a broker that answers none of a set of requests. It counts ticks, not time, so that a stall
 * of this process is not blamed on the broker.
 */
export class Watchdog {
  /** Each unanswered request's `reject`. */
  readonly #waiting = new Set<(error: unknown) => void>();
  /** Acknowledgements share one request, and so its watch. */
  #latest: { request: unknown; answer: unknown } | undefined;
  #seconds = 0;
  #timer: Unsubscribable | undefined;

  /** @param onSilence - Called after `limitSeconds` without an answer, and each second from then on. */
  constructor(
    private readonly limitSeconds: number,
    private readonly onSilence: () => void,
  ) {}

  get isSilent(): boolean {
    return this.#seconds >= this.limitSeconds;
  }

  watch<T>(request: Promise<T>): Promise<T> {
    if (this.#latest?.request === request) return this.#latest.answer as Promise<T>;
    const answer = new Promise<T>((resolve, reject) => {
      if (this.#waiting.add(reject).size === 1) this.#tick();
      request.then(
        (value) => (this.#forget(reject), resolve(value)),
        (error) => (this.#forget(reject), reject(error)),
      );
    });
    this.#latest = { request, answer };
    return answer;
  }

  /** Rejects every request that still waits. */
  fail(error: unknown): void {
    for (const reject of this.#waiting) {
      this.#forget(reject);
      reject(error);
    }
  }

  #forget(reject: (error: unknown) => void): void {
    if (!this.#waiting.delete(reject)) return;
    this.#seconds = 0;
    if (this.#waiting.size === 0) this.#timer?.unsubscribe();
  }

  #tick(): void {
    this.#timer = after(1_000, () => {
      this.#tick();
      this.#seconds++;
      if (this.isSilent) this.onSilence();
    });
  }
}
