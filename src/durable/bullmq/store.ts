import { Queue, type ConnectionOptions } from 'bullmq';
import { noop } from 'rxjs';
import { refuse } from '../../support/checks.js';
import type { Parcel, Sink, Store, Tap } from '../store.js';
import { storeError } from './errors.js';
import { toJobId } from './ids.js';
import { BullTap } from './tap.js';

interface Settings {
  name: string;
  capacity: number | undefined;
  leaseMs: number;
  prefix: string;
  jobName: string;
}

export class BullStore implements Store {
  readonly backend = 'BullMQ';
  readonly features = [];
  readonly #queue: Queue;
  /** With a capacity: the puts that have been let in, and those of them that are over. */
  #admitted = 0;
  #answered = 0;

  constructor(
    private readonly connection: ConnectionOptions,
    private readonly settings: Settings,
  ) {
    // The stream of events belongs to the queue's plain users, and so does its length.
    this.#queue = new Queue(settings.name, {
      connection,
      prefix: settings.prefix,
      skipMetasUpdate: true,
    });
    // Each put reports its own error.
    this.#queue.on('error', noop);
  }

  async put({ id, body }: Parcel): Promise<boolean> {
    const { name, capacity } = this.settings;
    try {
      if (capacity !== undefined) return await this.#addWithin(capacity, toJobId(id), body);
      await this.#add(toJobId(id), body);
      return true;
    } catch (error) {
      throw storeError(name, error);
    }
  }

  open(window: number, sink: Sink): Tap {
    const { connection } = this;
    const { name, prefix, leaseMs } = this.settings;
    // BullMQ refuses this too, but only after it has opened a connection that nobody can close.
    const { options } = connection as { options?: { maxRetriesPerRequest?: number | null } };
    refuse(!!options?.maxRetriesPerRequest, 'To consume, connect with maxRetriesPerRequest: null.');
    const lease = { lockDuration: leaseMs, stalledInterval: leaseMs };
    return new BullTap(name, { connection, prefix, concurrency: window, ...lease }, sink);
  }

  close(): Promise<void> {
    return this.#queue.close().catch(noop);
  }

  #add(jobId: string, body: string): Promise<unknown> {
    const options = { jobId, removeOnComplete: true };
    return this.#queue.add(this.settings.jobName, JSON.parse(body), options);
  }

  /** BullMQ has no bound, so this counts first. Puts that the count may have missed are added. */
  async #addWithin(capacity: number, jobId: string, body: string): Promise<boolean> {
    const counted = this.#answered;
    const stored = await this.#queue.getJobCountByTypes(
      'waiting',
      'prioritized',
      'delayed',
      'active',
    );
    if (stored + this.#admitted - counted >= capacity) {
      return (await this.#queue.getJobState(jobId)) !== 'unknown';
    }
    this.#admitted++;
    await this.#add(jobId, body).finally(() => this.#answered++);
    return true;
  }
}
