import { Job, type Queue } from 'bullmq';
import { withStack } from '../dead-letter.js';
import type { DeadLetter, StoredDeadLetter } from '../interfaces.js';
import { isOvertaken } from './errors.js';
import { fromJobId, jobIdsOf } from './ids.js';
import type { Client } from './internals.js';
import type { Requests } from './requests.js';
import { BURIED_ATTEMPTS, clearCounts } from './scripts.js';

const PAGE = 250;
const FIELDS = ['data', 'failedReason', 'finishedOn', 'stacktrace', 'atm', BURIED_ATTEMPTS];

type Action = 'retry' | 'remove';

export function failedReasonOf({ reason, error }: DeadLetter): string {
  return `${reason}: ${error}`;
}

/** A job that BullMQ or a plain worker failed has a reason in their words. */
function parseFailedReason(text: string): Pick<DeadLetter, 'reason' | 'error'> {
  const [, reason, error = text] = /^(failed|crashed|undecodable): (.*)$/s.exec(text) ?? [];
  const theirs = text.startsWith('job stalled more than') ? 'crashed' : 'failed';
  return { reason: (reason as DeadLetter['reason']) ?? theirs, error: error.slice(0, 1_000) };
}

/** A queue's dead letters. They go by their ids, since BullMQ cannot load one that is not JSON. */
export class FailedJobs {
  constructor(
    private readonly queue: Queue,
    private readonly requests: Requests,
  ) {}

  list(limit: number, offset: number): Promise<StoredDeadLetter[]> {
    return this.requests.ask(async (client) => {
      const jobIds = await this.#oldest(limit, offset);
      return (await Promise.all(jobIds.map((jobId) => this.#read(client, jobId)))).flat();
    });
  }

  async one(action: Action, id: string): Promise<boolean> {
    for (const jobId of jobIdsOf(id)) if (await this.#apply(action, jobId)) return true;
    return false;
  }

  /** It counts first, so that it leaves the jobs that fail meanwhile. */
  async all(action: Action): Promise<number> {
    const { queue, requests } = this;
    let done = 0;
    for (let left = await requests.ask(() => queue.getFailedCount()); left > 0; left -= PAGE) {
      const jobIds = await requests.ask(() => this.#oldest(Math.min(left, PAGE), 0));
      const applied = await Promise.all(jobIds.map((jobId) => this.#apply(action, jobId)));
      done += applied.filter(Boolean).length;
    }
    return done;
  }

  async #read(client: Client, jobId: string): Promise<StoredDeadLetter[]> {
    const fields = await client.hmget(this.queue.toKey(jobId), ...FIELDS);
    const [body, reason, finishedOn, stacks, theirAttempts, ourAttempts] = fields;
    if (!finishedOn) return [];
    const letter = {
      id: fromJobId(jobId),
      body: body ?? '',
      ...parseFailedReason(reason ?? ''),
      attempts: Number(theirAttempts ?? ourAttempts ?? 0),
      deadAt: new Date(Number(finishedOn)),
    };
    return [withStack(letter, (JSON.parse(stacks || '[]') as string[]).at(-1) ?? undefined)];
  }

  #oldest(limit: number, offset: number): Promise<string[]> {
    const last = offset + limit - 1;
    return this.queue.getRanges(['failed'], offset, last < 2 ** 32 ? last : -1, true);
  }

  #apply(action: Action, jobId: string): Promise<boolean> {
    const { queue } = this;
    return this.requests.ask(async () => {
      const job = new Job(queue, '', {}, {}, jobId);
      if (!(await job.isFailed())) return false;
      if (action === 'remove') return (await queue.remove(jobId, { removeChildren: false })) === 1;
      await clearCounts(queue, jobId);
      return job.retry().then(
        () => true,
        (error) => (isOvertaken(error) ? false : Promise.reject(error)),
      );
    });
  }
}
