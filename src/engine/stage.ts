/*
 * A stage: a bounded buffer, its consumers, and the loop that moves items from one to the other.
 *
 * Invariants:
 * - Every accepted item is in the backlog, in one consumer's slot, or settled in the ledger.
 * - Whatever changes a stage does so between `enter` and `leave`. Only the outermost `leave` runs
 *   the loop, so user code may re-enter freely and the stack never grows with the backlog.
 * - Between `enter` and `leave` no demand is published, so user code cannot bind to it by accident.
 * - The stage ends once it is closed, nothing is left in it, and every hand-back is over.
 */
import { Backlog, type Ranking } from './backlog.js';
import { checkCount } from '../support/checks.js';
import { after, type After } from '../support/clock.js';
import type { Consumer } from './consumer.js';
import { DemandLine, publish, type Demand } from './demand.js';
import { ItemTooLargeError, isDrainError } from '../support/errors.js';
import { HandBack, type Abandoned } from './hand-back.js';
import { Ledger, type Entry } from './ledger.js';
import type { BufferOptions } from './options.js';
import { Pacer } from './pacer.js';
import type { Supervisor } from './supervisor.js';
import { guard, reportUnhandled } from '../support/user-code.js';

/** Whatever fills a stage: a subscription, or a queue's producers. */
export interface Intake {
  /** The stage was aborted. */
  stop(error: unknown): void;
  /** A shutdown was requested, or has reached a phase. */
  notice?(moment: string): void;
  /** How many senders wait for room, and the names of the open producer handles. */
  senders?(): { waiting: number; producers: string[] };
}

export class Stage<T> {
  readonly name: string;
  readonly ledger: Ledger<T>;
  readonly demand = new DemandLine(this);
  readonly backlog: Backlog<T>;
  readonly pacer: Pacer;
  readonly after: After;
  readonly handBacks = new Set<HandBack<T>>();
  /** For the report: the items in `untaken`, and all that were abandoned since the stage closed. */
  readonly abandoned: Abandoned<T>[] = [];
  /** The abandoned items that no `onAbandon` took. */
  readonly untaken: Abandoned<T>[] = [];
  /** Whether any item was ever handed back. */
  handedBack = false;
  /** The errors of the source and of the handler that ended the stage. */
  readonly errors: unknown[] = [];
  /** Replaced, never changed, so that it can be walked while consumers come and go. */
  consumers: readonly Consumer<T>[] = [];
  intake: Intake | undefined = undefined;
  /** Nothing starts while this is above 0: the stage is paused, or an abort is coming. */
  holds = 0;
  /** No more items are expected, so batches do not wait to fill. */
  draining = false;
  /** Nothing more is accepted, except by permit. */
  closed = false;
  aborted = false;
  ended = false;
  /** What consumers fail with when they are done: the source's error, or the abort's. */
  failure: { error: unknown } | undefined = undefined;
  /** One item may start though the time slice is spent. See `handOff`. */
  handingOff = false;
  private depth = 0;
  private dirty = false;
  private turn = 0;

  constructor(
    readonly options: BufferOptions<T>,
    readonly supervisor?: Supervisor,
    ranking?: Ranking<T>,
  ) {
    const { name = 'stage', capacity, maxBytes = Infinity } = options;
    this.name = name;
    this.ledger = new Ledger(capacity, maxBytes, (error) => supervisor?.warn(error));
    this.after = supervisor?.after ?? after;
    this.backlog = new Backlog(ranking);
    this.pacer = new Pacer(this.after, () => this.run());
  }

  get isFull(): boolean {
    return this.ledger.room <= 0;
  }

  /** Nothing is left to start, and nothing more will come. */
  get isSpent(): boolean {
    return this.aborted || (this.closed && this.ledger.counts.queued + this.ledger.reserved === 0);
  }

  get isEntered(): boolean {
    return this.depth > 0;
  }

  /** Makes an item's entry. Throws if the item can never be accepted. */
  measure(item: T): Entry<T> {
    const entry = this.ledger.entryFor(item);
    if (this.options.sizeOf !== undefined) entry.bytes = this.sizeOf(item);
    this.ledger.offer(entry);
    return entry;
  }

  /** Accepts an entry for which there is room. The caller then runs the loop. */
  accept(entry: Entry<T>): void {
    this.pacer.step();
    entry.acceptedAt = this.pacer.time;
    this.backlog.add(entry);
    this.ledger.accept(entry);
  }

  /**
   * Runs the loop for a sender that cannot wait. A yield would only fill the buffer under it, so
   * one item may start even if the time slice is spent.
   */
  handOff(): void {
    if (this.depth > 0) this.dirty = true;
    else {
      this.handingOff = true;
      this.run();
    }
  }

  /** Whether there is time to start an item, or to read an iterable that a handler returned. */
  mayWork(): boolean {
    return this.pacer.step() || this.handingOff;
  }

  /** Accepts nothing more. Consumers end once the rest is drained, with `failure` if given. */
  close(failure?: { error: unknown }): void {
    if (this.closed) return;
    const outer = this.enter();
    this.closed = this.draining = true;
    this.failure = failure;
    if (failure) this.errors.push(failure.error);
    this.demand.revoke();
    this.leave(outer);
  }

  /**
   * Interrupts all work, hands back every unfinished item, and fails the consumers.
   *
   * @returns With `atOnce`, which waits for no promise, the items that were handed back.
   */
  abort(error: unknown, atOnce = false): Abandoned<T>[] {
    const outer = this.enter();
    const isFirst = !this.aborted && !this.ended;
    const { consumers } = this;
    const handBack = isFirst ? this.interrupt(error) : undefined;
    const hurry = (each: HandBack<T>): Abandoned<T>[] =>
      each === handBack ? each.deliver() : each.hurry();
    const items = atOnce ? [...this.handBacks].flatMap(hurry) : [];
    handBack?.close();
    if (isFirst) for (const consumer of consumers) consumer.end(this.failure);
    this.leave(outer);
    return items;
  }

  /** Remembers handed-back items for the report, or for a queue's `abort`. */
  keep(items: Abandoned<T>[], taken: boolean): void {
    for (const item of items) {
      this.handedBack = true;
      if (!taken) this.untaken.push(item);
      if (!taken || this.closed) this.abandoned.push(item);
    }
  }

  /** Reports that a user's callback threw. */
  report(callback: string, error: unknown): void {
    if (this.supervisor) this.supervisor.report(`${this.name}/${callback}`, error);
    else reportUnhandled(error);
  }

  /** Does something that may run a user's teardown. */
  guard(action: () => void): void {
    guard(action, (error) => this.report('teardown', error));
  }

  run(): void {
    if (this.depth > 0) this.dirty = true;
    else this.leave(this.enter());
  }

  /** @returns What to give to `leave`. */
  enter(): Demand | undefined {
    this.depth++;
    return publish(undefined);
  }

  leave(outer: Demand | undefined): void {
    if (this.depth > 1) this.dirty = true;
    else if (!this.ended) this.loop();
    this.depth--;
    publish(outer);
  }

  private sizeOf(item: T): number {
    const { sizeOf, maxBytes } = this.options as Required<BufferOptions<T>>;
    const bytes = checkCount("sizeOf's result", sizeOf(item), 0);
    if (bytes > maxBytes) throw new ItemTooLargeError(this.name, item, bytes, maxBytes);
    return bytes;
  }

  private interrupt(error: unknown): HandBack<T> {
    const handBack = new HandBack(this);
    // A shutdown gives all its stages the same error, and has its report for their own.
    const overtaken = this.supervisor ? undefined : this.failure;
    if (overtaken && overtaken.error !== error && isDrainError(error)) {
      error.cause ??= overtaken.error;
    }
    this.aborted = this.closed = true;
    this.failure = { error };
    for (let entry; (entry = this.backlog.take());) {
      handBack.add(entry, { item: entry.item, state: 'queued' });
    }
    // The source goes first: a stage before this one would take a revoked demand as leave to emit.
    this.guard(() => this.intake?.stop(error));
    this.demand.revoke();
    for (const consumer of this.consumers) consumer.detach(error, handBack);
    return handBack;
  }

  private loop(): void {
    const { ledger, demand } = this;
    for (;;) {
      this.dirty = false;
      const { consumers } = this;
      const only = consumers.length === 1 ? consumers[0] : undefined;
      const stepped = only === undefined ? this.stepInTurn() : !only.isBlocked && only.step();
      if ((ledger.room > 0 && demand.serve()) || stepped || this.dirty) continue;
      ledger.rest();
      if (this.closed) this.endIfDrained();
      if (!this.dirty || this.ended) break;
    }
    this.handingOff = false;
  }

  /** Lets one consumer take one step. */
  private stepInTurn(): boolean {
    const { consumers } = this;
    for (let tried = 0; tried < consumers.length; tried++) {
      const turn = (this.turn + tried) % consumers.length;
      if (consumers[turn]?.step()) {
        this.turn = turn + 1;
        return true;
      }
    }
    return false;
  }

  private endIfDrained(): void {
    if (!this.isSpent) return;
    const { running } = this.ledger.counts;
    for (const consumer of this.consumers) if (consumer.isIdle) consumer.end(this.failure);
    if (running === 0 && this.consumers.length === 0 && this.handBacks.size === 0) this.end();
  }

  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.pacer.stop();
    this.ledger.tell('ended');
    this.supervisor?.release(this);
  }
}
