import type { Queue, Worker } from 'bullmq';
import { noop } from 'rxjs';
import { isOutage } from './errors.js';
import { clientOf, type Client } from './internals.js';

/** What is known of the connection on which a queue or a worker sends its requests. */
export class BullConnection {
  /** Rejects if BullMQ has given up on the connection. */
  readonly opened: Promise<Client>;
  #client: Client | undefined;
  #lastError: unknown;

  constructor(owner: Queue | Worker, onError: (error: unknown) => void) {
    this.opened = clientOf(owner).then((client) => (this.#client = client));
    this.opened.catch(noop);
    (owner as Queue).on('error', (error) => {
      if (isOutage(error)) this.#lastError = error;
      onError(error);
    });
  }

  /** Whether the driver is trying to connect. It would keep a request for as long as that takes. */
  get isAway(): boolean {
    return this.#client?.status !== 'ready' && !this.isClosed;
  }

  /** Whether the driver has given up, or its owner has closed it. */
  get isClosed(): boolean {
    return this.#client?.status === 'end';
  }

  /** Why Redis does not answer, as far as the driver has told. */
  get whySilent(): unknown {
    return (this.isAway && this.#lastError) || new Error('Redis did not answer.');
  }
}
