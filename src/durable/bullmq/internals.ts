/*
 * All that the adapter takes from BullMQ beyond its public API, which has no other way to see a
 * claim in flight, to read a job whose data is not JSON, or to set a job's counts:
 * - the worker's protected `moveToActive` and `nextJobFromJobData`;
 * - the fields of a job's hash in Redis.
 *
 * tests/brokers/bullmq-internals.test.ts pins each of them.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { Job, Worker, type JobJson, type Queue, type WorkerOptions } from 'bullmq';
import { noop } from 'rxjs';
import { refuse } from '../../support/checks.js';

const ATTEMPTS = 'atm';
/** The second is the name in the early versions of BullMQ 5. */
const STALLS = ['stc', 'stalledCounter'];

/** A locked job, with what BullMQ's `Job` leaves out. */
export interface Claim {
  readonly job: Job;
  readonly token: string;
  /** The data as it is stored. */
  readonly body: string;
  readonly stalls: number;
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

/** A worker that runs nothing by itself. It tells `onClaim` of each request for a job. */
export class ClaimingWorker extends Worker {
  readonly #claims = new WeakMap<Job, Claim>();

  constructor(
    name: string,
    options: WorkerOptions,
    private readonly onClaim: (claim: Promise<Claim | undefined>) => void,
  ) {
    super(name, null, options);
  }

  /** Some versions of BullMQ 5 call this as they close, and it would reject for want of a processor. */
  override async run(): Promise<void> {}

  /** Completes a job and claims the next in one request, as BullMQ's own loop does. */
  async completeAndClaim({ job, token }: Claim, result: unknown): Promise<Claim | undefined> {
    const [json, id] = (await job.moveToCompleted(result, token, true)) ?? [];
    return json ? this.#claims.get(await this.nextJobFromJobData(json, id, token)) : undefined;
  }

  /** `getNextJob` calls this, perhaps after a long wait for a job to exist. */
  protected override async moveToActive(...args: [token: string, name?: string]): Promise<Job> {
    if (this.closing) return this.nextJobFromJobData();
    const fetch = super.moveToActive(...args);
    this.onClaim(fetch.then((job) => this.#claims.get(job)));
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
    this.#claims.set(job, { job, token, body: json.data, stalls });
    return job;
  }
}

/**
 * If BullMQ 5 is closed while it connects, it throws where nobody can catch it, and if it is closed
 * during its first check for stalled jobs, it leaves a timer. An answer from Redis follows both.
 */
export async function whenClosable(owner: Queue | Worker): Promise<void> {
  if ((owner as Partial<Queue>).getBackend) return;
  const ask = async (): Promise<unknown> => (await clientOf(owner)).hget(owner.toKey('meta'), 'x');
  await Promise.race([
    owner.waitUntilReady().then(ask).catch(noop),
    sleep(1_000, null, { ref: false }),
  ]);
}

type Client = Awaited<ReturnType<Queue['getBackend']>['client']>;

function clientOf(owner: Queue | Worker): Promise<Client> {
  // BullMQ 6 moved the client to a backend.
  return ((owner.getBackend?.() ?? owner) as { client: Promise<Client> }).client;
}

export async function setAttempts(worker: Worker, jobId: string, attempts: number): Promise<void> {
  await (await clientOf(worker)).hset(worker.toKey(jobId), { [ATTEMPTS]: attempts });
}

/** BullMQ's `retry` keeps the counts, which would bury the job again before any handler saw it. */
export async function clearCounts(owner: Queue | Worker, jobId: string): Promise<void> {
  await (await clientOf(owner)).hdel(owner.toKey(jobId), ATTEMPTS, ...STALLS);
}

export async function readFailure(
  queue: Queue,
  jobId: string,
): Promise<{ body: string; failedReason: string; finishedOn: number; stack?: string } | undefined> {
  const client = await clientOf(queue);
  const [body, reason, at, stacks] = await client.hmget(
    queue.toKey(jobId),
    'data',
    'failedReason',
    'finishedOn',
    'stacktrace',
  );
  if (!at) return undefined;
  const stack = (JSON.parse(stacks || '[]') as string[]).at(-1) ?? undefined;
  return { body: body ?? '', failedReason: reason ?? '', finishedOn: Number(at), stack };
}
