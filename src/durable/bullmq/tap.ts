/*
 * A BullMQ worker whose processor only passes each job on, and ends when the job is settled. So
 * locks, stalled jobs, delays, priorities and flows stay BullMQ's own.
 *
 * Invariants:
 * - A job is in `arriving` from its fetch until it is delivered, and in `processing` until BullMQ
 *   has written its outcome.
 * - The worker is only ever closed by force, since a second `close` cannot overtake a graceful one.
 */
import {
  UnrecoverableError,
  WaitingError,
  Worker,
  type Job,
  type JobJson,
  type WorkerOptions,
} from 'bullmq';
import { noop } from 'rxjs';
import { Pending } from '../pending.js';
import type { Sink, Tap } from '../store.js';
import { storeError } from './errors.js';
import { fromJobId } from './ids.js';

interface Claim {
  body: string;
  /** What BullMQ says it has done with the job. */
  outcome?: 'completed' | 'failed' | 'released';
  /** Called once BullMQ has done all that it will. */
  onEnd?: () => void;
}

class ClaimingWorker extends Worker {
  readonly claims = new WeakMap<Job, Claim>();
  readonly arriving = new Pending<object>();
  readonly processing = new Pending<Job>();
  /** BullMQ would only try again, at once and for ever. */
  onFetchError: (error: unknown) => void = noop;

  override async processJob(job: Job, token: string, next?: () => boolean): Promise<void | Job> {
    this.arriving.delete(job);
    this.processing.add(job);
    try {
      return await super.processJob(job, token, next);
    } finally {
      this.claims.get(job)?.onEnd?.();
      this.processing.delete(job);
    }
  }

  /** BullMQ's `retry` keeps this count, which would bury the job again before any handler saw it. */
  async forgetStalls(job: Job): Promise<void> {
    const client = await this.getBackend().client;
    await client.hdel(this.toKey(job.id as string), 'stc');
  }

  protected override async moveToActive(token: string, name?: string): Promise<Job> {
    const fetch = super.moveToActive(token, name);
    this.arriving.add(fetch);
    fetch.catch(this.onFetchError);
    return fetch.finally(() => this.arriving.delete(fetch));
  }

  /** BullMQ throws here on data that is not JSON, and the job would stall again and again. */
  protected override createJob(json: JobJson, jobId: string): Job {
    let job;
    try {
      job = super.createJob(json, jobId);
    } catch {
      job = super.createJob({ ...json, data: '{}' }, jobId);
    }
    this.claims.set(job, { body: json.data });
    return job;
  }
}

export class BullTap implements Tap {
  readonly #worker: ClaimingWorker;
  readonly #sink: Sink;

  constructor(name: string, options: WorkerOptions, sink: Sink) {
    const worker = new ClaimingWorker(name, (job) => this.#process(job), {
      ...options,
      // `maxCrashes` decides instead.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    });
    this.#worker = worker;
    this.#sink = sink;
    worker.on('active', (job) => worker.arriving.add(job));
    worker.on('completed', (job) => (this.#claimOf(job).outcome = 'completed'));
    worker.on('failed', (job) => job && (this.#claimOf(job).outcome = 'failed'));
    // The driver reconnects by itself, and a lost lock shows when its job is settled.
    worker.on('error', noop);
    worker.onFetchError = (error) => sink.fail(storeError(name, error));
  }

  resume(): void {
    void this.#worker.resume();
  }

  async pause(): Promise<void> {
    await this.#worker.pause(true);
    await this.#worker.arriving.emptied();
  }

  async close(force: boolean): Promise<void> {
    const { arriving, processing } = this.#worker;
    while (!force && arriving.size + processing.size > 0) {
      await arriving.emptied();
      await processing.emptied();
    }
    await this.#worker.close(true);
  }

  #claimOf(job: Job): Claim {
    return this.#worker.claims.get(job) as Claim;
  }

  #process(job: Job): Promise<void> {
    const claim = this.#claimOf(job);
    return new Promise((complete, fail) => {
      const settle = (outcome: Claim['outcome'], finish: () => unknown): Promise<boolean> =>
        new Promise((resolve) => {
          claim.onEnd = () => resolve(claim.outcome === outcome);
          finish();
        });
      const moveBack = (): Promise<void> =>
        job
          .moveToWait(job.token)
          .then(() => (claim.outcome = 'released'), noop)
          .then(() => fail(new WaitingError()));
      this.#sink.deliver({
        id: fromJobId(job.id as string),
        body: claim.body,
        redelivered: job.attemptsStarted > 1,
        crashes: job.stalledCounter,
        attempts: 0,
        acknowledge: () => settle('completed', complete),
        release: () => settle('released', moveBack),
        bury: async ({ reason, error }) => {
          const failure = new UnrecoverableError(`${reason}: ${error}`);
          const isBuried = await settle('failed', () => fail(failure));
          if (isBuried && job.stalledCounter > 0) await this.#worker.forgetStalls(job).catch(noop);
          return isBuried;
        },
      });
    });
  }
}
