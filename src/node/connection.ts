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
 * - It is not idle while its client may still be receiving. The client's next byte would reset a closed
 *   connection, and with it all that is on the way.
 * - It is closed only when it has been idle for `idleMs`.
 */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Subscription } from 'rxjs';
import { now } from '../support/clock.js';
import { afterPoll } from './after-poll.js';
import { closeIfLast } from './last-response.js';
import { onRequestBegin } from './request-begin.js';
import { hasUndelivered } from './send-queue.js';

/** HTTP/2's first window, which every buffer on the way can take whole. */
const SMALL_BYTES = 65_535;
/** The slowest link that is waited for: about 256 kbit/s. */
const BYTES_PER_MS = 32;

export interface IdleLimits {
  /** How long a request that is on its way is waited for. */
  idleMs: number;
  /** How long a silent HTTP/2 client is waited for, which may be receiving or may not read at all. */
  silentMs: number;
  /** Such a client is waited for no longer. */
  onSilent(): void;
}

export class HttpConnection {
  readonly #isHttp1: boolean;
  /** Whether a request has begun whose head is not whole. After an upgrade it stays so. */
  #hasHalfRequest = false;
  /** The newest response, until it has finished. Pipelined ones finish in order. */
  #newest: ServerResponse | undefined;
  /** The request of the latest finished response, whose body may still be arriving. */
  #answered: IncomingMessage | undefined;
  #last: ServerResponse | undefined;
  /** When the drain stops waiting for requests that were on their way. Unset before the drain. */
  #lastCallAt: number | undefined;
  /** Under HTTP/2: the bytes of its answers so far, and when the slowest link would have them. */
  #sent = { bytes: 0, deliveredAt: 0 };
  #idleTimer = Subscription.EMPTY;

  constructor(
    private readonly socket: Socket,
    private readonly patience: IdleLimits,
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
    if (this.#newest !== response) return;
    this.#newest = undefined;
    this.#answered = request.complete ? undefined : request;
    if (this.#lastCallAt !== undefined) this.#closeWhenIdle();
  }

  /** An HTTP/2 stream has closed. */
  streamClosed(): void {
    const bytes = this.socket.bytesWritten;
    const from = Math.max(now(), this.#sent.deliveredAt);
    this.#sent = { bytes, deliveredAt: from + (bytes - this.#sent.bytes) / BYTES_PER_MS };
  }

  drain(): void {
    this.#lastCallAt = now() + this.patience.idleMs;
    // Node would close the socket once the kernel has its last response. The client's next byte would
    // then reset the connection, and with it whatever the kernel had not delivered yet.
    this.socket.destroySoon = () => void this.socket.end();
    if (this.#newest) this.#offerAsLast(this.#newest);
    this.socket.once('finish', () => this.#closeWhenIdle());
    this.#closeWhenIdle();
  }

  /** The choice waits until the head is written, as more requests may arrive until then. */
  #offerAsLast(response: ServerResponse): void {
    closeIfLast(response, () => {
      if (this.#newest === response && !this.#hasHalfRequest) this.#last ??= response;
      return this.#last === response;
    });
  }

  #closeWhenIdle(silentSince = now()): void {
    const { socket } = this;
    const { bytesRead } = socket;
    this.#idleTimer.unsubscribe();
    if (socket.destroyed) return;
    this.#idleTimer = afterPoll(this.patience.idleMs).subscribe(() => {
      const isEnded = socket.writableFinished;
      if (!isEnded && !this.#isAtRest()) return;
      const request = this.#answered;
      const isSending = (isEnded || request) && socket.bytesRead > bytesRead;
      // A request that its handler has destroyed is not read to its end.
      const isUnread = !isEnded && request && !request.complete && !request.destroyed;
      const isReceiving = hasUndelivered(socket, silentSince);
      // Node's keep-alive timeout has run since the kernel took the answer.
      if (isReceiving) socket.setTimeout(0);
      if (isSending || isUnread || isReceiving) return this.#closeWhenIdle();
      if (this.#mayBeReceiving()) {
        if (now() - silentSince < this.patience.silentMs) return this.#closeWhenIdle(silentSince);
        this.patience.onSilent();
      }
      socket.destroy();
    });
  }

  /**
   * An HTTP/2 client keeps sending as it receives, also from a proxy's buffers, of which our kernel
   * knows nothing. So after a large answer it is left to hang up, which it does at GOAWAY,
   * unless it reads only when it has a request to make.
   */
  #mayBeReceiving(): boolean {
    return (this.#sent.deliveredAt - now()) * BYTES_PER_MS > SMALL_BYTES;
  }

  #isAtRest(): boolean {
    return this.#isHttp1 ? !this.#newest && !this.#hasHalfRequest : this.socket.bytesRead === 0;
  }
}
