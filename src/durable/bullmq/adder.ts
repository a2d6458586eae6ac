/*
 * Adds jobs, in the order of the calls. BullMQ ignores a repeated id in silence, so the job that has
 * it is read in the same transaction. The driver makes a transaction dear, so one turn's jobs share it.
 */
import { Job, type Queue } from 'bullmq';
import type { EncodedMessage, PutAnswer } from '../store.js';
import { toJobId } from './ids.js';
import type { Client, Transaction } from './internals.js';
import { OURS } from './jobs.js';

/** Redis does nothing else during a transaction. */
const MAX_JOBS = 64;
const MAX_BYTES = 2 ** 20;
/** A claim brings the hash of an evicted job back, with the second of these and no data. */
const BODY_FIELDS = ['data', 'ats'];

type Reply = [error: Error | null, result: unknown];

interface JobBatch {
  readonly transaction: Transaction;
  readonly replies: Promise<Reply[]>;
  jobs: number;
  bytes: number;
  send(): void;
}

function existingOf(fields: unknown): { existing: string } | undefined {
  const [data, starts] = fields as (string | null)[];
  return data || starts ? { existing: data ?? '' } : undefined;
}

export class Adder {
  #batch: JobBatch | undefined;

  constructor(
    private readonly queue: Queue,
    private readonly jobName: string,
  ) {}

  async add(client: Client, message: EncodedMessage): Promise<PutAnswer> {
    const job = this.#jobOf(message);
    if (message.isIdGenerated && !this.#batch) return job.addJob(client).then(() => true);

    const batch = (this.#batch ??= this.#begin(client));
    const at = 2 * batch.jobs++;
    batch.transaction.hmget(this.#keyOf(message), ...BODY_FIELDS);
    const queued = job.addJob(batch.transaction);
    batch.bytes += message.body.length;
    if (batch.jobs >= MAX_JOBS || batch.bytes >= MAX_BYTES) batch.send();

    const [replies] = await Promise.all([batch.replies, queued]);
    const [[readError, fields], [error]] = replies.slice(at, at + 2) as [Reply, Reply];
    if (readError) throw readError;
    const existing = existingOf(fields);
    if (existing || !error) return existing ?? true;
    // After SCRIPT FLUSH, the driver sends a script again only outside a transaction.
    if (error.message.startsWith('NOSCRIPT')) return job.addJob(client).then(() => true);
    throw error;
  }

  /** Answers a put for which there is no room. */
  async refuse(client: Client, message: EncodedMessage): Promise<PutAnswer> {
    return existingOf(await client.hmget(this.#keyOf(message), ...BODY_FIELDS)) ?? false;
  }

  #keyOf({ id }: EncodedMessage): string {
    return this.queue.toKey(toJobId(id));
  }

  #jobOf({ id, body, delayMs, runAt }: EncodedMessage): Job {
    const jobId = toJobId(id);
    const delay = runAt === undefined ? delayMs : Math.max(0, runAt - Date.now());
    const options = { jobId, removeOnComplete: true, delay, [OURS]: true };
    return new Job(this.queue, this.jobName, JSON.parse(body), options, jobId);
  }

  #begin(client: Client): JobBatch {
    const transaction = client.multi();
    let resolve: (replies: Promise<Reply[]>) => void;
    const replies = new Promise<Reply[]>((settle) => (resolve = settle));
    const send = (): void => {
      if (this.#batch?.transaction !== transaction) return;
      this.#batch = undefined;
      resolve(transaction.exec() as Promise<Reply[]>);
    };
    process.nextTick(send);
    return { transaction, replies, jobs: 0, bytes: 0, send };
  }
}
