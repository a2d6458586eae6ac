/* What the program saw of the work on one item or batch. */
import type { Entry } from './stage-book.js';
import type { WorkerBook } from './worker-book.js';
import type { Item, World } from './world.js';

/** One attempt of a handler, one claim, or one call of `deadLetter`. */
export class Call {
  outcome?: 'succeeded' | 'failed' | 'stopped';
  error?: unknown;
  timedOut = false;
  /** Something is under way that cannot be stopped: a function, a promise or a claim. */
  isPending = true;
  /** Its Observable holds something until the teardown, which has not run. */
  awaitsTeardown = false;
  /** Its time is not all its own: an iterable also waits to be read. */
  isIterated = false;
  /** It began while the breaker was open, so its failure spends no attempt. */
  isTrial = false;
  /** It has failed in a run that is long enough for the breaker, so it waits without a worker. */
  letsOthersPass = false;
  /** The items of which `onRetry` was told. */
  readonly announced: Item[] = [];
  pendingInTurn = -1;
  endedInTurn = Infinity;
  failedAt = Infinity;
  /** The CPU time that the program had taken by then. */
  burntAtFailure = 0;
  private timedOutInTurn = -1;
  readonly startedAt: number;

  constructor(
    private readonly world: World,
    private readonly label: string,
    private readonly items: Item[],
    readonly attempt = 1,
  ) {
    this.startedAt = world.clock.now;
    world.note(label, 'starts', ...items);
  }

  get isActive() {
    return this.isPending || !this.outcome;
  }

  get hasFailed() {
    return this.timedOut || this.outcome === 'failed';
  }

  /** If so, the library may not have heard of it yet. */
  hasEndedIn(turn: number) {
    return this.endedInTurn === turn || this.timedOutInTurn === turn;
  }

  settle() {
    this.isPending = false;
    this.pendingInTurn = this.world.clock.turn;
  }

  end(outcome: Call['outcome'] & string, error?: unknown) {
    if (this.outcome) return;
    this.world.note(this.label, outcome, ...this.items);
    this.outcome = outcome;
    this.endedInTurn = this.world.clock.turn;
    if (outcome === 'failed') this.fail(error);
  }

  /** The program gives up work by hand that it has not finished. */
  letGo() {
    this.settle();
    this.end('stopped');
  }

  timeOut(error: unknown) {
    this.world.note(this.label, 'times out', ...this.items);
    this.fail(error);
    this.timedOut = true;
    this.timedOutInTurn = this.world.clock.turn;
  }

  private fail(error: unknown) {
    if (this.timedOut) return;
    this.error = error;
    this.failedAt = this.world.clock.now;
    this.burntAtFailure = this.world.clock.burnt;
  }
}

interface Result {
  item: Item;
  call: Call;
  /** It came in time, so it must be passed on. */
  isOwed: boolean;
  isDelivered: boolean;
}

/** All the work on one item or batch. A taker knows its start only to be between two moments. */
export class Run {
  readonly attempts: Call[] = [];
  readonly letters: Call[] = [];
  readonly results: Result[] = [];
  /**
   * A job that is run from inside a callback of the next stage does not wait for room there, since a
   * handler may be waiting for that job. The books cannot tell in which stages a callback is nested.
   */
  private readonly mayBeUnpaced: boolean;

  constructor(
    readonly worker: WorkerBook,
    readonly entries: Entry[],
    readonly startedFrom: number,
    readonly startedBy: number,
    readonly index?: number,
  ) {
    this.mayBeUnpaced = !!worker.traits.emitsJobs && worker.world.reentries > 0;
  }

  get last() {
    return this.attempts.at(-1)!;
  }

  get owed() {
    return this.results.filter((result) => result.isOwed && !result.isDelivered);
  }

  /** It has failed, and will not be tried again. */
  get isSpent() {
    const { last, worker } = this;
    const { retry } = worker.plan;
    if (!last.hasFailed) return false;
    const hasAttempt = retry && !worker.isByHand && last.attempt < retry.attempts;
    return !(hasAttempt || last.isTrial) || !worker.isWorthRetrying(last.error);
  }

  get isCancelled() {
    return this.entries.every(({ cancelled }) => cancelled === 'surely');
  }

  get mayBeCancelled() {
    return this.entries.every(({ cancelled }) => cancelled);
  }

  get isHandedBack() {
    return this.entries.some(({ handedBack }) => handedBack);
  }

  /** Another attempt will surely follow, unless something stops it. */
  get awaitsRetry() {
    return this.mayAwaitRetry && !this.mayBeCancelled;
  }

  /** Its last failure lets it wait without a worker. */
  get parks() {
    return this.last.isTrial || this.last.letsOthersPass || !!this.worker.plan.retry?.requeue;
  }

  get mayBeParked() {
    return this.parks && this.mayAwaitRetry;
  }

  /** It surely has a worker. */
  get isAtWork() {
    return this.last.isActive || (this.awaitsRetry && !this.parks);
  }

  /** It surely has its key. */
  get holdsKey() {
    return this.last.isActive || this.awaitsRetry;
  }

  /** It surely has neither. */
  get isOver() {
    if (this.last.isActive || this.mayAwaitRetry) return false;
    if (this.letters.some((letter) => letter.isActive)) return false;
    return this.worker.hasEnded || this.isCancelled || this.owed.length === 0;
  }

  private get mayAwaitRetry() {
    if (!this.last.hasFailed || this.isSpent || this.worker.hasEnded) return false;
    return !this.isHandedBack && !this.isCancelled;
  }

  produce(item: Item, call: Call) {
    const isOwed = !call.timedOut && call.outcome !== 'stopped';
    this.results.push({ item, call, isOwed, isDelivered: false });
    if (this.mayBeUnpaced) this.worker.world.unpaced.add(item);
    return item;
  }
}
