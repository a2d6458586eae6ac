import { Queue, type ConnectionOptions } from 'bullmq';
import { noop } from 'rxjs';
import { refuse } from '../../support/checks.js';
import type { DurableStats, StoredDeadLetter } from '../interfaces.js';
import type {
  EncodedMessage,
  PutAnswer,
  DeliveryListener,
  Store,
  StoreConsumer,
} from '../store.js';
import { Adder } from './adder.js';
import { FailedJobs } from './failed-jobs.js';
import { jobIdsOf } from './ids.js';
import { ignoreLateErrors, whenClosable, type Client } from './internals.js';
import { JOB_CODEC } from './jobs.js';
import { Requests } from './requests.js';
import { withhold } from './scripts.js';
import { BullConsumer } from './consumer.js';

const READY = ['waiting', 'prioritized', 'waiting-children'] as const;

interface BullStoreSettings {
  name: string;
  capacity: number | undefined;
  leaseMs: number;
  prefix: string;
  jobName: string;
}

export class BullStore implements Store {
  readonly backend = 'BullMQ';
  readonly features = ['delay', 'ids'] as const;
  readonly codec = JOB_CODEC;
  readonly #queue: Queue;
  readonly #requests: Requests;
  readonly #adder: Adder;
  readonly #failed: FailedJobs;
  /** With a capacity: the puts that have been let in, and those of them that are over. */
  #admitted = 0;
  #answered = 0;

  constructor(
    private readonly connection: ConnectionOptions,
    private readonly settings: BullStoreSettings,
  ) {
    // The stream of events belongs to the queue's plain users, and so does its length.
    this.#queue = new Queue(settings.name, {
      connection,
      prefix: settings.prefix,
      skipMetasUpdate: true,
    });
    this.#requests = new Requests(this.#queue);
    this.#adder = new Adder(this.#queue, settings.jobName);
    this.#failed = new FailedJobs(this.#queue, this.#requests);
  }

  put(message: EncodedMessage): Promise<PutAnswer> {
    const { capacity } = this.settings;
    return this.#requests.ask(
      (client) =>
        capacity ? this.#addWithin(capacity, client, message) : this.#adder.add(client, message),
      'unconfirmed',
    );
  }

  remove(id: string): Promise<boolean> {
    const queue = this.#queue;
    return this.#requests.ask(async () => {
      for (const jobId of jobIdsOf(id)) {
        if (!(await withhold(queue, jobId))) continue;
        return (await queue.remove(jobId, { removeChildren: false })) === 1;
      }
      return false;
    });
  }

  open(window: number, listener: DeliveryListener): StoreConsumer {
    const { connection } = this;
    const { name, prefix, leaseMs } = this.settings;
    // BullMQ refuses this too, but only after it has opened a connection that nobody can close.
    const { options } = connection as { options?: { maxRetriesPerRequest?: number | null } };
    refuse(!!options?.maxRetriesPerRequest, 'To consume, connect with maxRetriesPerRequest: null.');
    return new BullConsumer({ name, connection, prefix, leaseMs, window }, listener);
  }

  async stats(): Promise<DurableStats> {
    const counts = await this.#requests.ask(() =>
      this.#queue.getJobCounts(...READY, 'delayed', 'active', 'failed'),
    );
    // BullMQ 5 adds a count for the waiting jobs of a paused queue.
    const { delayed = 0, active = 0, failed = 0, ...waiting } = counts;
    const ready = Object.values(waiting).reduce((sum, count) => sum + count);
    return { ready, delayed, claimed: active, dead: failed };
  }

  deadLetters(limit: number, offset: number): Promise<StoredDeadLetter[]> {
    return this.#failed.list(limit, offset);
  }

  requeueDeadLetter(id: string): Promise<boolean> {
    return this.#failed.one('retry', id);
  }

  requeueDeadLetters(): Promise<number> {
    return this.#failed.all('retry');
  }

  deleteDeadLetter(id: string): Promise<boolean> {
    return this.#failed.one('remove', id);
  }

  deleteDeadLetters(): Promise<number> {
    return this.#failed.all('remove');
  }

  async close(): Promise<void> {
    await whenClosable(this.#queue);
    await this.#queue.close().catch(noop);
    ignoreLateErrors(this.#queue);
  }

  /** BullMQ has no bound, so this counts first. Puts that the count may have missed are added. */
  async #addWithin(capacity: number, client: Client, message: EncodedMessage): Promise<PutAnswer> {
    const counted = this.#answered;
    const stored = await this.#queue.getJobCountByTypes(
      'waiting',
      'prioritized',
      'delayed',
      'active',
    );
    const isFull = stored + this.#admitted - counted >= capacity;
    if (isFull) return this.#adder.refuse(client, message);
    this.#admitted++;
    return this.#adder.add(client, message).finally(() => this.#answered++);
  }
}
