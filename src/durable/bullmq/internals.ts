/*
 * All that the adapter takes from BullMQ beyond its public API, which has no other way to see a
 * claim in flight, or to read a job whose data is not JSON:
 * - the worker's protected `moveToActive` and `nextJobFromJobData`;
 * - BullMQ 5's `connection` and `blockingConnection`;
 * - the fields of a job's hash in Redis, and the names of a queue's keys.
 *
 * tests/brokers/bullmq-internals.test.ts pins each of them.
 */
import type { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Job, Worker, type JobJson, type Queue, type WorkerOptions } from 'bullmq';
import { noop } from 'rxjs';
import { refuse } from '../../support/checks.js';

const POLL_MS = 50;

/** A locked job, with what BullMQ's `Job` leaves out. */
export interface ClaimedJob {
  readonly job: Job;
  readonly token: string;
  /** The data as it is stored. It is empty if the job's hash is gone. */
  readonly body: string;
  readonly stalls: number;
  /** A plain worker's stall limit, or a failed child, leaves the failing to the next worker. */
  readonly deferredFailure: string | undefined;
}

interface JobClaimer {
  /** Whether a request for a job must wait. */
  isHeldUp(): boolean;
  /** Hears of each request as it is sent. */
  onClaim(claim: Promise<ClaimedJob | undefined>): void;
}

/** BullMQ does not export its version, so this looks for what the adapter calls. */
export function checkBullVersion(): void {
  refuse(
    !('moveToWait' in Job.prototype),
    'rx-drain/bullmq needs bullmq 5.41 or later, which can put an unfinished job back. Upgrade it.',
  );
  refuse(
    !('moveToActive' in Worker.prototype && 'nextJobFromJobData' in Worker.prototype),
    'rx-drain/bullmq cannot use this version of bullmq. Install bullmq 5 or 6, or upgrade rx-drain.',
  );
}

/** A worker that runs nothing by itself. */
export class ClaimingWorker extends Worker {
  readonly #claims = new WeakMap<Job, ClaimedJob>();

  constructor(
    name: string,
    options: WorkerOptions,
    private readonly claimer: JobClaimer,
  ) {
    super(name, null, options);
  }

  /** Some versions of BullMQ 5 call this as they close, and it would reject for want of a processor. */
  override async run(): Promise<void> {}

  /** If a check for stalled jobs ends after this, BullMQ 5 still starts the timer for the next. */
  override close(force?: boolean): Promise<void> {
    this.opts.stalledInterval = 1;
    return super.close(force);
  }

  /** Completes a job and claims the next in one request, as BullMQ's own loop does. */
  async completeAndClaim(
    { job, token }: ClaimedJob,
    result: unknown,
  ): Promise<ClaimedJob | undefined> {
    const [json, id] = (await job.moveToCompleted(result, token, true)) ?? [];
    return json ? this.#claims.get(await this.nextJobFromJobData(json, id, token)) : undefined;
  }

  /** `getNextJob` calls this, perhaps after a long wait for a job to exist. */
  protected override async moveToActive(...args: [token: string, name?: string]): Promise<Job> {
    while (!this.closing && this.claimer.isHeldUp()) await sleep(POLL_MS);
    if (this.closing) return this.nextJobFromJobData();
    const fetch = super.moveToActive(...args);
    this.claimer.onClaim(fetch.then((job) => this.#claims.get(job)));
    return fetch;
  }

  protected override async nextJobFromJobData(
    json?: JobJson,
    id?: string,
    token = '',
  ): Promise<Job> {
    if (!json) return super.nextJobFromJobData();
    // BullMQ throws on data that is not JSON, and the job would stall again and again.
    const job = await super.nextJobFromJobData(json, id, token).catch((error) => {
      if ((error as Error).name !== 'SyntaxError') throw error;
      return super.nextJobFromJobData({ ...json, data: '{}' }, id, token);
    });
    if (!job) return job;
    const stalls = job.stalledCounter ?? Number(json.stalledCounter ?? 0);
    // BullMQ gives `{}` for the data of a job that has none. Every job that was added has a name.
    const body = json.name === undefined ? '' : json.data;
    this.#claims.set(job, { job, token, body, stalls, deferredFailure: job.deferredFailure });
    // The consumer parses its own item. And in BullMQ 5.81, `getNextJob` would fail the job too.
    return Object.assign(job, { data: undefined, deferredFailure: undefined });
  }
}

/**
 * If BullMQ 5 is closed while it connects, it throws where nobody can catch it, and if it is closed
 * during its first check for stalled jobs, it leaves a timer. An answer from Redis follows both.
 */
export async function whenClosable(owner: Queue | Worker): Promise<void> {
  if ((owner as Partial<Queue>).getBackend) return;
  const ask = async (): Promise<void> => {
    const client = await clientOf(owner);
    // The driver would keep the request through an outage, and the closing behind it.
    if (client.status === 'ready') await client.hget(owner.toKey('meta'), 'x');
  };
  await Promise.race([
    owner.waitUntilReady().then(ask).catch(noop),
    sleep(1_000, null, { ref: false }),
  ]);
}

/** A closed BullMQ 5 connection that was never ready emits its last error, with no listener left. */
export function ignoreLateErrors(owner: Queue | Worker): void {
  const { connection, blockingConnection } = owner as unknown as Record<string, EventEmitter>;
  for (const closed of [connection, blockingConnection]) closed?.on('error', noop);
}

type BullClient = Awaited<ReturnType<Queue['getBackend']>['client']>;

/** BullMQ's own types leave out these commands of ioredis. */
export type Client = {
  eval(script: string, args: (string | number)[]): Promise<unknown>;
  multi(): Transaction;
} & BullClient;

export type Transaction = ReturnType<BullClient['multi']> & {
  hmget(key: string, ...fields: string[]): unknown;
};

export function clientOf(owner: Queue | Worker): Promise<Client> {
  // BullMQ 6 moved the client to a backend.
  return ((owner.getBackend?.() ?? owner) as unknown as { client: Promise<Client> }).client;
}
