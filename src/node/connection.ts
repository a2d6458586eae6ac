/*
 * One socket of a server, and how it ends without losing a request.
 *
 * Invariants:
 * - A drain gives it at most one last response, which says `Connection: close`. Every request up to
 *   that one runs and is answered. None behind it runs, which is what that header tells the client.
 * - It is idle if it has no part of a request and no unflushed response. A WebSocket, an HTTP/2
 *   session and the socket below a TLS one never are, once they have spoken. Node's own idea of
 *   idle includes an unflushed response.
 * - Once we have ended it, as after the last response or GOAWAY, it is idle if its client is silent.
 * - It is closed only when it has been idle for `idleMs`.
 */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Subscription } from 'rxjs';
import { now } from '../support/clock.js';
import { afterPoll } from './after-poll.js';
import { closeIfLast } from './last-response.js';
import { onRequestBegin } from './request-begin.js';

export class Connection {
  readonly #isHttp1: boolean;
  /** Whether a request has begun whose head is not whole. After an upgrade it stays so. */
  #hasHalfRequest = false;
  /** The newest response, until it has finished. Pipelined ones finish in order. */
  #newest: ServerResponse | undefined;
  #last: ServerResponse | undefined;
  /** When the drain stops waiting for requests that were on their way. Unset before the drain. */
  #lastCallAt: number | undefined;
  #idleTimer = Subscription.EMPTY;

  constructor(
    private readonly socket: Socket,
    private readonly idleMs: number,
  ) {
    this.#isHttp1 = onRequestBegin(socket, () => (this.#hasHalfRequest = true));
    socket.once('close', () => this.#idleTimer.unsubscribe());
  }

  /** Whether a request may reach the application. */
  admits(request: IncomingMessage): boolean {
    return !this.#last || this.#last.req === request;
  }

  begin(request: IncomingMessage, response: ServerResponse): void {
    this.#hasHalfRequest = false;
    if (!this.admits(request)) return;
    this.#newest = response;
    if (this.#lastCallAt === undefined) return;
    // Or a client that always has one more request under way would never get a last response.
    if (now() >= this.#lastCallAt) this.#last = response;
    this.#offerAsLast(response);
  }

  finish(request: IncomingMessage, response: ServerResponse): void {
    const rest = (): void => {
      if (this.#newest !== response) return;
      this.#newest = undefined;
      if (this.#lastCallAt !== undefined) this.#closeWhenIdle();
    };
    if (request.complete) rest();
    else request.once('end', rest);
  }

  drain(): void {
    this.#lastCallAt = now() + this.idleMs;
    if (this.#newest) this.#offerAsLast(this.#newest);
    this.socket.once('finish', () => this.#closeWhenIdle());
    this.#closeWhenIdle();
  }

  /** The choice waits until the head is written, as more requests may arrive until then. */
  #offerAsLast(response: ServerResponse): void {
    closeIfLast(response, () => {
      if (this.#newest === response && !this.#hasHalfRequest) this.#last ??= response;
      if (this.#last !== response) return false;
      // Node would close the socket once the kernel has the response. The client's next byte would
      // then reset the connection, and with it whatever the kernel had not delivered yet.
      this.socket.destroySoon = () => void this.socket.end();
      return true;
    });
  }

  #closeWhenIdle(): void {
    const { socket } = this;
    const { bytesRead } = socket;
    this.#idleTimer.unsubscribe();
    if (socket.destroyed) return;
    this.#idleTimer = afterPoll(this.idleMs).subscribe(() => {
      if (socket.writableFinished && socket.bytesRead > bytesRead) this.#closeWhenIdle();
      else if (socket.writableFinished || this.#isAtRest()) socket.destroy();
    });
  }

  #isAtRest(): boolean {
    return this.#isHttp1 ? !this.#newest && !this.#hasHalfRequest : this.socket.bytesRead === 0;
  }
}
