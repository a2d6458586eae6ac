/*
 * The steps for which BullMQ has no request, or none that works while Redis is out of memory. Redis
 * then refuses a script whose first write may take memory, so each begins with one that takes none.
 *
 * They rely on the names of a queue's keys and of a job's fields, which bullmq-internals.test.ts pins.
 */
import type { Queue, Worker } from 'bullmq';
import { clientOf, type ClaimedJob } from './internals.js';

/** Where a dead letter keeps its count of attempts, since BullMQ's own is cleared. */
export const BURIED_ATTEMPTS = 'rxDrainAttempts';

const RENEW = `
local leaseMs, lost = ARGV[2], {}
for at = 3, #ARGV, 2 do
  local lock = base .. ARGV[at] .. ':lock'
  if call('GET', lock) == ARGV[at + 1] then
    call('PEXPIRE', lock, leaseMs)
    call('SREM', base .. 'stalled', ARGV[at])
  else
    table.insert(lost, (at - 3) / 2)
  end
end
-- Whoever checks for stalled jobs bars the others from it, for as long as its own lease.
local check = base .. 'stalled-check'
if call('PTTL', check) > tonumber(leaseMs) then call('PEXPIRE', check, leaseMs) end
local limits = call('HMGET', base .. 'meta', 'concurrency', 'max')
return { lost, (limits[1] or limits[2]) and 1 or 0 }`;

const SET_ATTEMPTS = `
local job = base .. ARGV[2]
if call('GET', job .. ':lock') ~= ARGV[3] then return 0 end
call('HDEL', job, 'atm')
return call('HSET', job, 'atm', ARGV[4])`;

/** The early versions of BullMQ 5 count stalls in stalledCounter. */
const CLEAR_COUNTS = `
local job = base .. ARGV[2]
call('HDEL', job, 'atm', 'stc', 'stalledCounter', '${BURIED_ATTEMPTS}')
if ARGV[3] and call('ZSCORE', base .. 'failed', ARGV[2]) then
  call('HSET', job, '${BURIED_ATTEMPTS}', ARGV[3])
end`;

/** A scheduler's job stays as it is, since BullMQ may refuse to remove it. */
const WITHHOLD = `
local id = ARGV[2]
if call('EXISTS', base .. id) == 0 then return 0 end
if call('HEXISTS', base .. id, 'rjk') == 1 then return call('ZSCORE', base .. 'delayed', id) and 1 or 0 end
for _, set in ipairs({ 'delayed', 'prioritized', 'waiting-children' }) do
  if call('ZREM', base .. set, id) == 1 then return call('ZADD', base .. 'delayed', 2 ^ 60, id) end
end
for _, list in ipairs({ 'wait', 'paused' }) do
  if call('LREM', base .. list, 1, id) == 1 then return call('ZADD', base .. 'delayed', 2 ^ 60, id) end
end
return 0`;

async function run(
  owner: Queue | Worker,
  script: string,
  args: (string | number)[],
): Promise<unknown> {
  const client = await clientOf(owner);
  // The one key leads a cluster to the queue's slot.
  const start = [1, owner.toKey('meta'), owner.toKey('')];
  return client.eval(`local call, base = redis.call, ARGV[1]${script}`, [...start, ...args]);
}

/** Extends the locks, and tells which are lost, and whether the queue has a global limit. */
export async function renew(
  worker: Worker,
  claims: ClaimedJob[],
  leaseMs: number,
): Promise<{ lost: ClaimedJob[]; isLimited: boolean }> {
  const locks = claims.flatMap(({ job, token }) => [job.id as string, token]);
  const [lost, isLimited] = (await run(worker, RENEW, [leaseMs, ...locks])) as [number[], number];
  return { lost: lost.map((at) => claims[at] as ClaimedJob), isLimited: isLimited === 1 };
}

/** Resolves with whether the claim still had its lock, without which nothing is written. */
export async function setAttempts(
  worker: Worker,
  { job, token }: ClaimedJob,
  attempts: number,
): Promise<boolean> {
  return (await run(worker, SET_ATTEMPTS, [job.id as string, token, attempts])) === 1;
}

/**
 * BullMQ's `retry` keeps the counts, which would dead-letter the job again before any handler saw it.
 *
 * @param attempts - What the job's dead letter is to show.
 */
export async function clearCounts(
  owner: Queue | Worker,
  jobId: string,
  attempts?: number,
): Promise<void> {
  await run(owner, CLEAR_COUNTS, attempts === undefined ? [jobId] : [jobId, attempts]);
}

/**
 * Delays a job for good, if it is waiting or delayed, and resolves with whether it was. BullMQ's own
 * `remove` would take a finished or failed job too, and none can become that after this.
 */
export async function withhold(queue: Queue, jobId: string): Promise<boolean> {
  return (await run(queue, WITHHOLD, [jobId])) === 1;
}
