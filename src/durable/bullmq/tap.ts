/*
 * One consumer's claims, made by hand on a BullMQ worker. Stalled jobs, delays, priorities and flows
 * stay BullMQ's own.
 *
 * Invariants:
 * - A place in the window is taken from the request for a job until that job's outcome is written.
 * - Jobs are delivered in the order in which Redis gave them out.
 * - BullMQ puts a released job at the front. So the releases of one turn wait for the claims in
 *   flight, and go back newest first; nothing is claimed meanwhile.
 * - The worker is only ever closed by force, since a second `close` cannot overtake a graceful one.
 */
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { UnrecoverableError, type ConnectionOptions } from 'bullmq';
import { exhaustMap, interval, noop, type Unsubscribable } from 'rxjs';
import { Pending } from '../pending.js';
import type { Delivery, Sink, Tap } from '../store.js';
import { isFlowFault, isOutage, isOvertaken, storeError } from './errors.js';
import { failedReasonOf } from './failed-jobs.js';
import { fromJobId } from './ids.js';
import { ClaimingWorker, clearCounts, setAttempts, whenClosable, type Claim } from './internals.js';

/** Under a queue's rate limit, BullMQ answers at once that it has no job. */
const IDLE_MS = 5;

interface Settings {
  name: string;
  connection: ConnectionOptions;
  prefix: string;
  leaseMs: number;
  window: number;
}

export class BullTap implements Tap {
  readonly #worker: ClaimingWorker;
  /** The claims whose locks are renewed, oldest first. */
  readonly #held = new Map<Claim, Delivery>();
  /** The claims that are about to go back, each with what sends it. */
  readonly #leaving = new Map<Claim, () => void>();
  readonly #writes = new Pending<Claim>();
  /** Resolves when every claim that has been asked for so far has been delivered. */
  #arrived = Promise.resolve();
  readonly #renewal: Unsubscribable;
  #window: number;
  #taken = 0;
  #isPaused = true;
  #isFilling = false;

  constructor(
    private readonly settings: Settings,
    private readonly sink: Sink,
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
    const onError = (error: unknown): void => void (isOutage(error) || this.#fail(error));
    this.#worker = new ClaimingWorker(name, options, (claim) => this.#expect(claim));
    this.#worker.on('error', onError);
    this.#worker.startStalledCheckTimer().catch(onError);
    this.#renewal = interval(leaseMs / 4)
      .pipe(exhaustMap(() => this.#renew().catch(onError)))
      .subscribe();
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
    if (!force) {
      do {
        await this.#writes.emptied();
        await this.#allArrived();
      } while (this.#writes.size > 0);
    }
    await whenClosable(this.#worker);
    this.#renewal.unsubscribe();
    await this.#worker.close(true);
  }

  /** Whether a job for a place that is already taken is still of use. */
  get #isWanted(): boolean {
    return !this.#isPaused && this.#taken <= this.#window;
  }

  get #mayClaim(): boolean {
    return this.#isWanted && this.#leaving.size === 0;
  }

  #fail(error: unknown): void {
    this.#isPaused = true;
    if (!this.#worker.closing) this.sink.fail(storeError(this.settings.name, error));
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
      const job = await this.#worker.getNextJob(randomUUID()).catch((error) => this.#fail(error));
      if (!job) this.#taken--;
      misses = job ? 0 : misses + 1;
    }
    this.#isFilling = false;
  }

  #expect(request: Promise<Claim | undefined>): void {
    // A wait for a job cannot be called off, so it may end in a claim long after a pause.
    const isLate = !this.#isWanted;
    const answer = request.catch(noop);
    this.#arrived = this.#arrived.then(async () => {
      const claim = await answer;
      if (!claim) return;
      const delivery = this.#delivery(claim);
      this.#held.set(claim, delivery);
      // A plain worker's stall limit, or a failed child, leaves the failing to the next worker.
      const { deferredFailure } = claim.job;
      if (isLate) void this.#release(claim);
      else if (deferredFailure) void this.#write(claim, () => this.#bury(claim, deferredFailure));
      else this.sink.deliver(delivery);
    });
  }

  async #allArrived(): Promise<void> {
    for (let awaited; awaited !== this.#arrived;) await (awaited = this.#arrived);
  }

  #delivery(claim: Claim): Delivery {
    const { job, body, stalls } = claim;
    return {
      id: fromJobId(job.id as string),
      body,
      redelivered: job.attemptsStarted > 1,
      crashes: stalls,
      attempts: job.attemptsMade,
      acknowledge: (result) => this.#write(claim, () => this.#complete(claim, storable(result))),
      postpone: (delayMs, attempts) =>
        this.#write(claim, () => this.#postpone(claim, delayMs, attempts)),
      release: () => this.#release(claim),
      bury: (letter) =>
        this.#write(claim, () => this.#bury(claim, failedReasonOf(letter), letter.stack)),
    };
  }

  /** Writes an outcome, and frees the claim's place. */
  async #write(claim: Claim, move: () => Promise<boolean>): Promise<boolean> {
    this.#writes.add(claim);
    try {
      return await move();
    } catch (error) {
      if (!isOvertaken(error)) this.#fail(error);
      return false;
    } finally {
      this.#held.delete(claim);
      this.#writes.delete(claim);
      if (--this.#taken < this.#window) void this.#fill();
    }
  }

  async #complete(claim: Claim, result: unknown): Promise<boolean> {
    try {
      if (this.#mayClaim) {
        const next = this.#worker.completeAndClaim(claim, result);
        this.#expect(next);
        // The next job inherits the place.
        if (await next) this.#taken++;
      } else await claim.job.moveToCompleted(result, claim.token, false);
      return true;
    } catch (error) {
      if (!isFlowFault(error)) throw error;
      await this.#bury(claim, (error as Error).message);
      return false;
    }
  }

  async #postpone({ job, token }: Claim, delayMs: number, attempts: number): Promise<boolean> {
    const dueAt = Date.now() + delayMs;
    // Only the owner of the lock may write the count.
    if (!(await job.extendLock(token, this.settings.leaseMs))) return false;
    await setAttempts(this.#worker, job.id as string, attempts);
    await job.moveToDelayed(dueAt, token);
    return true;
  }

  async #bury({ job, token }: Claim, failedReason: string, stack?: string): Promise<boolean> {
    // The stack of this place would tell nobody anything.
    const failure = Object.assign(new UnrecoverableError(failedReason), { stack });
    await job.moveToFailed(failure, token, false);
    // The job is buried, whatever becomes of this.
    await clearCounts(this.#worker, job.id as string).catch((error) => this.#fail(error));
    return true;
  }

  #release(claim: Claim): Promise<boolean> {
    const turn = new Promise<void>((send) => this.#leaving.set(claim, send));
    if (this.#leaving.size === 1) void this.#sendBack();
    // The early versions of BullMQ 5 answer a lost lock with a code below zero.
    const moveBack = async (): Promise<boolean> => (await claim.job.moveToWait(claim.token)) >= 0;
    return this.#write(claim, () => turn.then(moveBack));
  }

  async #sendBack(): Promise<void> {
    await nextTurn();
    await this.#allArrived();
    for (const claim of [...this.#held.keys()].reverse()) this.#leaving.get(claim)?.();
    this.#leaving.clear();
  }

  /** A claim whose lock is lost is revoked, since another worker may have its job by now. */
  async #renew(): Promise<void> {
    const { leaseMs } = this.settings;
    const renewals = [...this.#held].map(async ([{ job, token }, delivery]) =>
      (await job.extendLock(token, leaseMs)) ? [] : [delivery],
    );
    const lost = (await Promise.all(renewals)).flat();
    if (lost.length > 0) this.sink.revoke(lost);
  }
}

/** BullMQ would fail a job, whose work is done, for a result that JSON cannot hold. */
function storable(result: unknown): unknown {
  try {
    return JSON.stringify(result) === undefined ? null : result;
  } catch {
    return null;
  }
}
