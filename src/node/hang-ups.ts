/*
 * The handlers whose client has hung up before their answer began. They may still need a queue or a
 * resource. Only the end of its response tells that one is done, and some never end it once the client
 * has gone, so each is waited for only for a while.
 */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { override } from './override.js';

export class HangUps {
  readonly #timers = new Set<NodeJS.Timeout>();

  /** @param onEnd - One is no longer waited for, and whether that is because it has answered. */
  constructor(
    private readonly limitMs: number,
    private readonly onEnd: (isAnswered: boolean) => void,
  ) {}

  get count(): number {
    return this.#timers.size;
  }

  /** The response has closed. */
  add(request: IncomingMessage, response: ServerResponse): void {
    if (response.headersSent || response.writableEnded || !request.complete) return;
    const forget = (isAnswered: boolean): void => {
      clearTimeout(timer);
      if (this.#timers.delete(timer)) this.onEnd(isAnswered);
    };
    const timer = setTimeout(forget, this.limitMs, false).unref();
    this.#timers.add(timer);
    for (const name of ['end', 'destroy'] as const) {
      const method = response[name].bind(response) as (...args: unknown[]) => unknown;
      override(response, name, (...args: unknown[]) => {
        // The handler may go on in this turn.
        setImmediate(forget, true);
        return method(...args);
      });
    }
  }
}
