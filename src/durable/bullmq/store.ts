import { Queue, type ConnectionOptions } from 'bullmq';
import { noop } from 'rxjs';
import { refuse } from '../../support/checks.js';
import type { DurableStats, StoredDeadLetter } from '../port.js';
import type { Parcel, Sink, Store, Tap } from '../store.js';
import { FailedJobs } from './failed-jobs.js';
import { storeError } from './errors.js';
import { toJobId } from './ids.js';
import { whenClosable } from './internals.js';
import { BullTap } from './tap.js';

const READY = ['waiting', 'prioritized', 'waiting-children'] as const;

interface Settings {
  name: string;
  capacity: number | undefined;
  leaseMs: number;
  prefix: string;
  jobName: string;
}

export class BullStore implements Store {
  readonly backend = 'BullMQ';
  readonly features = ['delay'] as const;
  readonly #queue: Queue;
  readonly #failed: FailedJobs;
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
    // Each request reports its own error.
    this.#queue.on('error', noop);
    this.#failed = new FailedJobs(this.#queue);
  }

  put(parcel: Parcel): Promise<boolean> {
    const { capacity } = this.settings;
    return this.#ask(capacity ? this.#addWithin(capacity, parcel) : this.#add(parcel));
  }

  open(window: number, sink: Sink): Tap {
    const { connection } = this;
    const { name, prefix, leaseMs } = this.settings;
    // BullMQ refuses this too, but only after it has opened a connection that nobody can close.
    const { options } = connection as { options?: { maxRetriesPerRequest?: number | null } };
    refuse(!!options?.maxRetriesPerRequest, 'To consume, connect with maxRetriesPerRequest: null.');
    return new BullTap({ name, connection, prefix, leaseMs, window }, sink);
  }

  async stats(): Promise<DurableStats> {
    const counts = this.#queue.getJobCounts(...READY, 'delayed', 'active', 'failed');
    // BullMQ 5 adds a count for the waiting jobs of a paused queue.
    const { delayed = 0, active = 0, failed = 0, ...waiting } = await this.#ask(counts);
    const ready = Object.values(waiting).reduce((sum, count) => sum + count);
    return { ready, delayed, claimed: active, dead: failed };
  }

  deadLetters(limit: number, offset: number): Promise<StoredDeadLetter[]> {
    return this.#ask(this.#failed.list(limit, offset));
  }

  requeueDeadLetter(id: string): Promise<boolean> {
    return this.#ask(this.#failed.one('retry', id));
  }

  requeueDeadLetters(): Promise<number> {
    return this.#ask(this.#failed.all('retry'));
  }

  deleteDeadLetter(id: string): Promise<boolean> {
    return this.#ask(this.#failed.one('remove', id));
  }

  deleteDeadLetters(): Promise<number> {
    return this.#ask(this.#failed.all('remove'));
  }

  async close(): Promise<void> {
    await whenClosable(this.#queue);
    await this.#queue.close().catch(noop);
  }

  #ask<T>(request: Promise<T>): Promise<T> {
    return request.catch((error) => Promise.reject(storeError(this.settings.name, error)));
  }

  async #add({ id, body, delayMs, runAt }: Parcel): Promise<true> {
    const delay = runAt === undefined ? delayMs : Math.max(0, runAt - Date.now());
    const options = { jobId: toJobId(id), removeOnComplete: true, delay };
    await this.#queue.add(this.settings.jobName, JSON.parse(body), options);
    return true;
  }

  /** BullMQ has no bound, so this counts first. Puts that the count may have missed are added. */
  async #addWithin(capacity: number, parcel: Parcel): Promise<boolean> {
    const counted = this.#answered;
    const stored = await this.#queue.getJobCountByTypes(
      'waiting',
      'prioritized',
      'delayed',
      'active',
    );
    if (stored + this.#admitted - counted >= capacity) {
      return (await this.#queue.getJobState(toJobId(parcel.id))) !== 'unknown';
    }
    this.#admitted++;
    return this.#add(parcel).finally(() => this.#answered++);
  }
}
