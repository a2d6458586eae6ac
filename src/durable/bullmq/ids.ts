/*
 * What is stored, which later releases must go on reading: an item is a job that is removed once
 * complete, and whose `jobId` is its id. An id that BullMQ cannot take (an integer, one with a
 * colon, or the name of one of its keys) gets a prefix, as in `rx-drain~1042`. A dead letter is a
 * failed job whose `failedReason` starts with the letter's `reason`, and whose counts are cleared.
 */
const ESCAPE = 'rx-drain~';
/**
 * A job's key lies among the queue's own, so a job called `meta` would pass for a duplicate. The
 * list is part of the stored format, so it does not follow the installed version of BullMQ.
 */
const RESERVED = new Set(
  `active completed de delayed events failed id limiter marker meta metrics paused pc prioritized
  priority repeat stalled stalled-check wait waiting-children`.split(/\s+/),
);

/** An id is its own `jobId`, unless BullMQ would refuse or mistake it. */
export function toJobId(id: string): string {
  const isUnfit = /^(-?\d+|NaN)$|:/.test(id) || RESERVED.has(id) || id.startsWith(ESCAPE);
  return isUnfit ? ESCAPE + id.replace(/[%:]/g, encodeURIComponent) : id;
}

export function fromJobId(jobId: string): string {
  if (!jobId.startsWith(ESCAPE)) return jobId;
  return jobId.slice(ESCAPE.length).replace(/%25|%3A/g, decodeURIComponent);
}

/** A plain producer's job may have an id, such as "7", that `put` would have escaped. */
export function jobIdsOf(id: string): string[] {
  const isItsJob = (jobId: string): boolean => fromJobId(jobId) === id && !RESERVED.has(jobId);
  return [...new Set([toJobId(id), id])].filter(isItsJob);
}
