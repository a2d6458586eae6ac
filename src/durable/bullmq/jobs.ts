/* What a job brings beside its data, and what it keeps. */
import { Backoffs, type BackoffOptions, type Job } from 'bullmq';
import { JSON_CODEC } from '../json.js';
import type { Delivery } from '../store.js';

/** Among a job's options, it marks one that `put` added. */
export const OURS = 'rxDrain';

/** A job whose hash is gone has an empty body. */
export const JOB_CODEC: typeof JSON_CODEC = {
  ...JSON_CODEC,
  decode(body) {
    if (body !== '') return JSON_CODEC.decode(body);
    throw new Error("The job's data was evicted or deleted. Set maxmemory-policy to noeviction.");
  },
};

/**
 * BullMQ copies a result into the stream of events, where only a plain producer or a flow looks for
 * it. It would fail a job, whose work is done, for a result that JSON cannot hold.
 */
export function returnValueOf(job: Job, result: unknown): unknown {
  if (OURS in job.opts && !job.parentKey) return null;
  try {
    return JSON.stringify(result) === undefined ? null : result;
  } catch {
    return null;
  }
}

/** A custom backoff strategy lives in a plain worker's settings, so the default wait replaces it. */
export function retryOf({ opts }: Job): Delivery['retry'] {
  if (!opts.attempts) return undefined;
  const { type, delay = 0, jitter } = (opts.backoff ?? { type: 'fixed' }) as BackoffOptions;
  const strategy = Backoffs.builtinStrategies[type]?.(delay, jitter);
  return { attempts: opts.attempts, delay: (_, attempt) => strategy?.(attempt) as number };
}
