/*
 * One consumer's claims, made by hand on a BullMQ worker. Stalled jobs, delays, priorities and flows
 * stay BullMQ's own.
 *
 * Invariants:
 * - A place in the window is taken from the request for a job until that job's outcome is written.
 * - Jobs are delivered in the order in which Redis gave them out.
 * - BullMQ puts a released job at the front. So the releases of one turn wait for the claims in
 *   flight, and go back newest first; nothing is claimed meanwhile.
 * - A write is tried until Redis answers it, or its lock has run out.
 * - The worker is only ever closed by force, since a second `close` cannot overtake a graceful one.
 */
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { UnrecoverableError, type ConnectionOptions } from 'bullmq';
import { noop } from 'rxjs';
import { maxHeldBytes } from '../heap.js';
import { Pending } from '../pending.js';
import type { DeadLetter } from '../interfaces.js';
import type { Delivery, DeliveryListener, StoreConsumer } from '../store.js';
import { BullConnection } from './connection.js';
import { isFlowFault, isNotice, isOvertaken, isPassing, storeError } from './errors.js';
import { failedReasonOf } from './failed-jobs.js';
import { fromJobId } from './ids.js';
import { ClaimingWorker, ignoreLateErrors, whenClosable, type ClaimedJob } from './internals.js';
import { retryOf, returnValueOf } from './jobs.js';
import { Locks } from './locks.js';
import { clearCounts, setAttempts } from './scripts.js';

/** Under a queue's rate limit, BullMQ answers at once that it has no job. */
const IDLE_MS = 5;
const RETRY_MS = 100;

interface BullConsumerSettings {
  name: string;
  connection: ConnectionOptions;
  prefix: string;
  leaseMs: number;
  window: number;
}

export class BullConsumer implements StoreConsumer {
  readonly #worker: ClaimingWorker;
  readonly #connection: BullConnection;
  readonly #locks: Locks;
  readonly #maxBytes = maxHeldBytes();
  /** The claims that are about to go back, each with what sends it. */
  readonly #leaving = new Map<ClaimedJob, () => void>();
  readonly #writes = new Pending<ClaimedJob>();
  /** Resolves when every claim that has been asked for so far has been delivered. */
  #arrived = Promise.resolve();
  #window: number;
  #taken = 0;
  #isPaused = true;
  #isClosing = false;
  #isFilling = false;
  /** The listener has been told that Redis is unavailable. */
  #isWaiting = false;

  constructor(
    private readonly settings: BullConsumerSettings,
    private readonly listener: DeliveryListener,
  ) {
    const { name, connection, prefix, leaseMs } = settings;
    this.#window = settings.window;
    const options = {
      connection,
      prefix,
      lockDuration: leaseMs,
      stalledInterval: leaseMs,
      // `maxCrashes` decides instead.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    };
    this.#worker = new ClaimingWorker(name, options, {
      isHeldUp: () => this.#isHeldUp,
      onClaim: (claim) => this.#expect(claim),
    });
    this.#connection = new BullConnection(this.#worker, this.#onError);
    this.#worker.startStalledCheckTimer().catch(this.#onError);
    this.#locks = new Locks(this.#worker, leaseMs, listener, {
      answered: () => {
        this.#answered();
        void this.#fill();
      },
      failed: this.#onError,
      silent: () => this.#wait(this.#connection.whySilent, 'disconnected'),
    });
  }

  get isStale(): boolean {
    return this.#locks.isStale;
  }

  get isLimited(): boolean {
    return this.#locks.isLimited === true;
  }

  resume(): void {
    this.#isPaused = false;
    void this.#fill();
  }

  resize(window: number): void {
    this.#window = window;
    void this.#fill();
  }

  pause(): Promise<void> {
    this.#isPaused = true;
    return this.#arrived;
  }

  async close(force: boolean): Promise<void> {
    this.#isClosing = true;
    if (!force) {
      do {
        await this.#writes.emptied();
        await this.#allArrived();
      } while (this.#writes.size > 0);
    }
    await whenClosable(this.#worker);
    this.#locks.unsubscribe();
    await this.#worker.close(true);
    ignoreLateErrors(this.#worker);
  }

  /** Whether a job for a place that is already taken is still of use. */
  get #isWanted(): boolean {
    return !this.#isPaused && this.#taken <= this.#window;
  }

  /** Until the first renewal, it is not known whether the queue has limits. */
  get #mayClaim(): boolean {
    const { bytes, isLimited } = this.#locks;
    const hasRoom = this.#isWanted && bytes < this.#maxBytes;
    return hasRoom && this.#leaving.size === 0 && isLimited !== undefined;
  }

  /**
   * A stop would have to wait for a claim that the driver kept until Redis is back. And one that is
   * made as the worker closes could not be released, and would keep its job for a whole lease.
   */
  get #isHeldUp(): boolean {
    return this.#isClosing || this.#connection.isAway || this.isStale;
  }

  readonly #onError = (error: unknown): void => {
    if (this.#worker.closing) return;
    if (isNotice(error)) {
      const message = `"${this.settings.name}": ${(error as Error).message}`;
      this.listener.advise({ code: 'STORE_NOTICE', message });
    } else if (this.#isPassing(error)) this.#wait(error);
    else this.#fail(error);
  };

  #isPassing(error: unknown): boolean {
    return isPassing(error) && !this.#connection.isClosed;
  }

  #wait(error: unknown, reason?: 'disconnected'): void {
    this.#isWaiting = true;
    this.listener.unavailable(storeError(this.settings.name, error, reason));
  }

  #answered(): void {
    if (this.#isWaiting) this.listener.available();
    this.#isWaiting = false;
  }

  #fail(error: unknown): void {
    this.#isPaused = true;
    if (!this.#worker.closing) this.listener.fail(storeError(this.settings.name, error));
  }

  async #fill(): Promise<void> {
    if (this.#isFilling) return;
    this.#isFilling = true;
    // Requests must reach Redis in the order in which `expect` hears of them. They do once both of
    // the worker's connections are ready, if the two kinds of request never start in the same turn.
    await this.#worker.waitUntilReady().catch((error) => this.#fail(error));
    for (let misses = 0; ;) {
      await (misses > 1 ? sleep(IDLE_MS) : nextTurn());
      if (!this.#mayClaim || this.#taken >= this.#window) break;
      this.#taken++;
      const job = await this.#worker.getNextJob(randomUUID()).catch((error) => {
        this.#onError(error);
        return sleep(RETRY_MS);
      });
      if (!job) this.#taken--;
      misses = job ? 0 : misses + 1;
    }
    this.#isFilling = false;
  }

  #expect(request: Promise<ClaimedJob | undefined>): void {
    // A wait for a job cannot be called off, so it may end in a claim long after a pause.
    const isLate = !this.#isWanted;
    const answer = request.catch(noop);
    if (this.#isWaiting) request.then(() => this.#answered(), noop);
    this.#arrived = this.#arrived.then(async () => {
      const claim = await answer;
      if (!claim) return;
      const delivery = this.#delivery(claim);
      this.#locks.add(claim, delivery);
      const { deferredFailure } = claim;
      if (isLate) void this.#release(claim);
      else if (deferredFailure)
        void this.#write(claim, () => this.#deadLetter(claim, deferredFailure));
      else this.listener.deliver(delivery);
    });
  }

  async #allArrived(): Promise<void> {
    for (let awaited; awaited !== this.#arrived;) await (awaited = this.#arrived);
  }

  #delivery(claim: ClaimedJob): Delivery {
    const { job, body, stalls } = claim;
    return {
      id: fromJobId(job.id as string),
      body,
      redelivered: job.attemptsStarted > 1,
      crashes: stalls,
      attempts: job.attemptsMade,
      retry: retryOf(job),
      acknowledge: (result) => {
        const value = returnValueOf(job, result);
        return this.#write(claim, () => this.#complete(claim, value));
      },
      postpone: (delayMs, attempts) =>
        this.#write(claim, () => this.#postpone(claim, delayMs, attempts)),
      release: () => this.#release(claim),
      deadLetter: (letter) =>
        this.#write(claim, () => this.#deadLetter(claim, failedReasonOf(letter), letter)),
    };
  }

  /** Writes an outcome, and frees the claim's place. */
  async #write(claim: ClaimedJob, move: () => Promise<boolean>): Promise<boolean> {
    this.#writes.add(claim);
    try {
      while (!this.#worker.closing && !(this.isStale && this.#connection.isAway)) {
        try {
          return await move();
        } catch (error) {
          if (!isOvertaken(error)) this.#onError(error);
          if (!this.#isPassing(error) || this.isStale) break;
          await sleep(RETRY_MS);
        }
      }
      return false;
    } finally {
      this.#locks.delete(claim);
      this.#writes.delete(claim);
      if (--this.#taken < this.#window) void this.#fill();
    }
  }

  async #complete(claim: ClaimedJob, result: unknown): Promise<boolean> {
    try {
      if (this.#mayClaim && !this.#isHeldUp) {
        const next = this.#worker.completeAndClaim(claim, result);
        this.#expect(next);
        // The next job inherits the place.
        if (await next) this.#taken++;
      } else await claim.job.moveToCompleted(result, claim.token, false);
      return true;
    } catch (error) {
      if (!isFlowFault(error)) throw error;
      await this.#deadLetter(claim, (error as Error).message);
      return false;
    }
  }

  async #postpone(claim: ClaimedJob, delayMs: number, attempts: number): Promise<boolean> {
    const dueAt = Date.now() + delayMs;
    if (!(await setAttempts(this.#worker, claim, attempts))) return false;
    await claim.job.moveToDelayed(dueAt, claim.token);
    return true;
  }

  async #deadLetter(
    { job, token }: ClaimedJob,
    failedReason: string,
    letter?: DeadLetter,
  ): Promise<boolean> {
    const { stack, attempts = job.attemptsMade } = letter ?? {};
    // The stack of this place would tell nobody anything.
    const failure = Object.assign(new UnrecoverableError(failedReason), { stack });
    await job.moveToFailed(failure, token, false);
    // The job is dead-lettered, whatever becomes of this.
    await clearCounts(this.#worker, job.id as string, attempts).catch(this.#onError);
    return true;
  }

  #release(claim: ClaimedJob): Promise<boolean> {
    const turn = new Promise<void>((send) => this.#leaving.set(claim, send));
    if (this.#leaving.size === 1) void this.#sendBack();
    // The early versions of BullMQ 5 answer a lost lock with a code below zero.
    const moveBack = async (): Promise<boolean> => (await claim.job.moveToWait(claim.token)) >= 0;
    return this.#write(claim, () => turn.then(moveBack));
  }

  async #sendBack(): Promise<void> {
    await nextTurn();
    await this.#allArrived();
    for (const claim of [...this.#locks.held.keys()].reverse()) this.#leaving.get(claim)?.();
    this.#leaving.clear();
  }
}
