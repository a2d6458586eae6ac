/*
 * A queue's requests, which wait out a short outage and never hang.
 *
 * Invariants:
 * - Requests are sent in the order in which they were made, and not while Redis is away: the driver
 *   would keep them without bound, and send them long after they were rejected.
 * - A request may be sent twice.
 * - Time is counted in ticks, so that a stall of this process is not taken for Redis's silence.
 */
import type { Queue } from 'bullmq';
import type { StoreError } from '../errors.js';
import { BullConnection } from './connection.js';
import { isOutage, isRefusedLogin, storeError } from './errors.js';
import type { Client } from './internals.js';

const TICK_MS = 50;
const PATIENCE_TICKS = 10_000 / TICK_MS;

type Send<T> = (client: Client) => Promise<T>;

interface Request {
  readonly send: Send<unknown>;
  readonly ifUnanswered: StoreError['reason'];
  readonly madeAt: number;
  /** Why its last try failed. */
  error?: unknown;
  resolve(answer: unknown): void;
  reject(error: unknown): void;
}

export class Requests {
  readonly #connection: BullConnection;
  readonly #pending = new Set<Request>();
  readonly #unsent = new Set<Request>();
  #client: Client | undefined;
  /** Set once BullMQ has given up on the connection. */
  #failure: unknown;
  #timer: NodeJS.Timeout | undefined;
  #ticks = 0;
  #answeredAt = 0;

  constructor(private readonly queue: Queue) {
    this.#connection = new BullConnection(queue, (error) => {
      // The driver would offer the same password for ever.
      if (isRefusedLogin(error)) this.#failUnsent(error);
    });
    this.#connection.opened.then(
      (client) => {
        this.#client = client;
        this.#sendUnsent();
      },
      (error) => this.#failUnsent((this.#failure = error)),
    );
  }

  /** @param ifUnanswered - The reason of its error if it was sent, and no answer came. */
  ask<T>(send: Send<T>, ifUnanswered: StoreError['reason'] = 'disconnected'): Promise<T> {
    if (this.#failure) return Promise.reject(storeError(this.queue.name, this.#failure));
    return new Promise((resolve, reject) => {
      const request = { send, ifUnanswered, madeAt: this.#ticks, resolve, reject };
      this.#pending.add(request);
      this.#timer ??= setInterval(() => this.#tick(), TICK_MS).unref();
      if (this.#connection.isAway || this.#unsent.size > 0) this.#unsent.add(request);
      else void this.#send(request);
    });
  }

  async #send(request: Request): Promise<void> {
    try {
      request.resolve(await request.send(this.#client as Client));
      this.#answeredAt = this.#ticks;
      this.#forget(request);
    } catch (error) {
      request.error = error;
      const isPassing = isOutage(error) && !this.#connection.isClosed;
      if (!isPassing) this.#fail(request, storeError(this.queue.name, error));
      else if (this.#pending.has(request)) this.#unsent.add(request);
    }
  }

  #sendUnsent(): void {
    if (this.#connection.isAway) return;
    for (const request of this.#pending) if (this.#unsent.delete(request)) void this.#send(request);
  }

  #tick(): void {
    const limit = ++this.#ticks - PATIENCE_TICKS;
    for (const request of this.#pending) {
      if (request.madeAt > limit) break;
      const isSent = !this.#unsent.has(request);
      // Redis is at work on the requests before it.
      if (isSent && this.#answeredAt > limit) continue;
      const reason = isSent || request.error ? request.ifUnanswered : 'disconnected';
      const cause = request.error ?? this.#connection.whySilent;
      this.#fail(request, storeError(this.queue.name, cause, reason));
    }
    this.#sendUnsent();
  }

  #failUnsent(error: unknown): void {
    for (const request of this.#unsent) this.#fail(request, storeError(this.queue.name, error));
  }

  #fail(request: Request, error: StoreError): void {
    request.reject(error);
    this.#unsent.delete(request);
    this.#forget(request);
  }

  #forget(request: Request): void {
    this.#pending.delete(request);
    if (this.#pending.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
