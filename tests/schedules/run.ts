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
  pendingInTurn = -1;
  endedInTurn = Infinity;
  failedAt = Infinity;
  readonly startedAt: number;

  constructor(
    private readonly world: World,
    private readonly label: string,
    private readonly items: Item[],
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

  timeOut(error: unknown) {
    this.world.note(this.label, 'times out', ...this.items);
    this.fail(error);
    this.timedOut = true;
  }

  private fail(error: unknown) {
    if (this.timedOut) return;
    this.error = error;
    this.failedAt = this.world.clock.now;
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

  constructor(
    readonly worker: WorkerBook,
    readonly entries: Entry[],
    readonly startedFrom: number,
    readonly startedBy: number,
    readonly index?: number,
  ) {}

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
    if (!retry || worker.isByHand || this.attempts.length >= retry.attempts) return true;
    return !worker.isWorthRetrying(last.error);
  }

  /** It surely has a slot, and its key. */
  get isAtWork() {
    const awaitsRetry = this.last.hasFailed && !this.isSpent && !this.worker.hasEnded;
    return this.last.isActive || (awaitsRetry && !this.entries[0]!.handedBack);
  }

  /** It surely has neither. */
  get isOver() {
    if (this.isAtWork || this.letters.some((letter) => letter.isActive)) return false;
    return this.worker.hasEnded || this.owed.length === 0;
  }

  produce(item: Item, call: Call) {
    const isOwed = !call.timedOut && call.outcome !== 'stopped';
    this.results.push({ item, call, isOwed, isDelivered: false });
    return item;
  }
}
