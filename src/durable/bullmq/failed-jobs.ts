import { Job, type Queue } from 'bullmq';
import { withStack } from '../dead-letter.js';
import type { DeadLetter, StoredDeadLetter } from '../port.js';
import { isOvertaken } from './errors.js';
import { fromJobId, toJobId } from './ids.js';
import { clearCounts, readFailure } from './internals.js';

const PAGE = 250;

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
  constructor(private readonly queue: Queue) {}

  async list(limit: number, offset: number): Promise<StoredDeadLetter[]> {
    const read = async (jobId: string): Promise<StoredDeadLetter[]> => {
      const failure = await readFailure(this.queue, jobId);
      if (!failure) return [];
      const { body, failedReason, finishedOn, stack } = failure;
      const deadAt = new Date(finishedOn);
      const letter = { id: fromJobId(jobId), body, ...parseFailedReason(failedReason), deadAt };
      return [withStack(letter, stack)];
    };
    return (await Promise.all((await this.#oldest(limit, offset)).map(read))).flat();
  }

  async one(action: Action, id: string): Promise<boolean> {
    // A plain producer's job may have an id, such as "7", that `put` would have escaped.
    for (const jobId of new Set([toJobId(id), id])) {
      if (fromJobId(jobId) === id && (await this.#apply(action, jobId))) return true;
    }
    return false;
  }

  /** It counts first, so that it leaves the jobs that fail meanwhile. */
  async all(action: Action): Promise<number> {
    let done = 0;
    for (let left = await this.queue.getFailedCount(); left > 0; left -= PAGE) {
      const jobIds = await this.#oldest(Math.min(left, PAGE), 0);
      const applied = await Promise.all(jobIds.map((jobId) => this.#apply(action, jobId)));
      done += applied.filter(Boolean).length;
    }
    return done;
  }

  #oldest(limit: number, offset: number): Promise<string[]> {
    const last = offset + limit - 1;
    return this.queue.getRanges(['failed'], offset, last < 2 ** 32 ? last : -1, true);
  }

  async #apply(action: Action, jobId: string): Promise<boolean> {
    const { queue } = this;
    const job = new Job(queue, '', {}, {}, jobId);
    if (!(await job.isFailed())) return false;
    if (action === 'remove') return (await queue.remove(jobId, { removeChildren: false })) === 1;
    await clearCounts(queue, jobId);
    return job.retry().then(
      () => true,
      (error) => (isOvertaken(error) ? false : Promise.reject(error)),
    );
  }
}
