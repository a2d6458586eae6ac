/*
 * A stage: a bounded buffer, its consumers, and the loop that moves items from one to the other.
 *
 * Invariants:
 * - Every accepted item is in the buffer, in one consumer's slot, or settled in the ledger.
 * - Whatever changes a stage does so between `enter` and `leave`. Only the outermost `leave` runs
 *   the loop, so user code may re-enter freely and the stack never grows with the backlog.
 * - Between `enter` and `leave` no relay is published, so user code cannot bind to one by accident.
 * - The stage ends once it is closed, nothing is left in it, and every chore is over.
 */
import { after, type After } from '../support/clock.js';
import { isDrainError, overtaking } from '../support/errors.js';
import { Fifo } from '../support/fifo.js';
import { reportUnhandled } from '../support/user-code.js';
import { printWarning, type Warning } from '../support/warning.js';
import type { Abandoned } from './abandoned.js';
import { Buffer, type Ranking } from './buffer.js';
import { Crew, type Member } from './crew.js';
import { DemandLine, type Room } from './demand.js';
import type { Entry, Outcome, Receipt } from './entry.js';
import type { Fillable, Intake, StagePlan, Stoppable, Supervisor } from './faces.js';
import { HandBack, Returns, type Chore } from './hand-back.js';
import { Ledger, type Counts, type StageWatcher } from './ledger.js';
import { displace, replace, type Replacer } from './overflow.js';
import { Pacer } from './pacer.js';
import { publish, type Failure, type Relay } from './relay.js';

type State = 'open' | 'closing' | 'closed' | 'drained' | 'aborting' | 'aborted';

export class Stage<T> implements Fillable<T>, Stoppable<T>, Room {
  readonly name: string;
  readonly ledger: Ledger<T>;
  readonly counts: Readonly<Counts>;
  readonly buffer: Buffer<T>;
  readonly crew = new Crew<T>();
  readonly demand = new DemandLine(this);
  readonly pacer = new Pacer(this);
  readonly after: After;
  readonly leftovers = new Returns<T>();
  readonly errors: unknown[] = [];
  intake: Intake | undefined = undefined;
  /** What consumers fail with when they are done: the source's error, or the abort's. */
  failure: Failure | undefined = undefined;
  /** The source's error, if an abort came before it could be passed on and no report has it. */
  overtaken: Failure | undefined = undefined;
  private state: State = 'open';
  private chores: Set<Chore> | undefined = undefined;
  /** Nothing starts while this is above 0: the stage is paused, or an abort is coming. */
  private holds = 0;
  /** Nobody in the demand's line is served while this is above 0. */
  private subscribing = 0;
  /** One item may start though the time slice is spent. */
  private isHandingOff = false;
  private errands: Fifo<() => void> | undefined = undefined;
  private depth = 0;
  private isDirty = false;

  constructor(
    readonly plan: StagePlan<T>,
    readonly supervisor: Supervisor | undefined = undefined,
    ranking?: Ranking<T>,
    private readonly replacer?: Replacer<T>,
  ) {
    this.name = plan.name;
    this.ledger = new Ledger(plan.capacity, plan.maxBytes ?? Infinity, supervisor);
    this.counts = this.ledger.counts;
    this.after = supervisor?.after ?? after;
    this.buffer = new Buffer(ranking);
    if (replacer) this.buffer.index(replacer);
  }

  get capacity(): number {
    return this.plan.capacity;
  }

  get bytes(): number {
    return this.ledger.bytes;
  }

  get openPermits(): number {
    return this.ledger.reserved;
  }

  get oldest(): Entry<T> | undefined {
    return this.buffer.oldest;
  }

  get consumers(): Member<T>[] {
    return this.crew.toArray();
  }

  get hasOnAbandon(): boolean {
    return this.plan.onAbandon !== undefined;
  }

  get isFull(): boolean {
    return this.ledger.room <= 0;
  }

  get isWatched(): boolean {
    return this.ledger.isWatched;
  }

  get isPaused(): boolean {
    return this.holds > 0;
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  get isClosed(): boolean {
    return this.state !== 'open' && this.state !== 'closing';
  }

  get isAborted(): boolean {
    return this.state === 'aborting' || this.state === 'aborted';
  }

  get isEnded(): boolean {
    return this.state === 'drained' || this.state === 'aborted';
  }

  /** Nothing is left to start, and nothing more will come. */
  get isSpent(): boolean {
    return this.isAborted || (this.isClosed && this.counts.queued + this.ledger.reserved === 0);
  }

  get isHandingBack(): boolean {
    return this.chores !== undefined && this.chores.size > 0;
  }

  get isEntered(): boolean {
    return this.depth > 0;
  }

  watch(watcher: StageWatcher<T>): () => void {
    return this.ledger.watch(watcher);
  }

  fillFrom(intake: Intake): void {
    this.intake = intake;
  }

  measure(item: T, receipt?: Receipt): Entry<T> {
    const label = this.plan.labelOf?.(item);
    return this.ledger.entryFor(item, receipt === undefined ? label : { ...label, receipt });
  }

  replaces(entry: Entry<T>): boolean {
    const old = this.replacer?.rivalOf(entry);
    return old !== undefined && this.ledger.fitsInstead(entry, old);
  }

  accept(entry: Entry<T>): void {
    // A turn has just looked at the clock.
    if (!this.demand.isServing) this.pacer.step();
    this.ledger.accept(entry, this.pacer.time);
    const old = this.replacer?.rivalOf(entry);
    if (old === undefined) this.buffer.add(entry);
    else replace(this, old, entry);
  }

  /** Whether `push` will do for the next item: there is room, and nothing to measure. */
  get takesPlain(): boolean {
    return this.ledger.room > 0 && this.state === 'open' && this.plan.labelOf === undefined;
  }

  /** What `measure`, `accept` and `handOff` come to for a plain item. */
  push(item: T): void {
    const entry = this.ledger.entryFor(item, undefined);
    if (this.depth === 0) return this.admit(entry, true);
    if (!this.demand.isServing) this.pacer.step();
    this.ledger.accept(entry, this.pacer.time);
    this.buffer.add(entry);
    this.isDirty = true;
  }

  admit(entry: Entry<T>, handsOff = false): void {
    const { ledger, pacer } = this;
    const { only } = this.crew;
    const isAtRest = this.depth + this.holds + ledger.counts.queued === 0 && !ledger.isWatched;
    if (!isAtRest || only === undefined || !only.isReady || !pacer.step()) {
      this.accept(entry);
      return handsOff ? this.handOff() : this.run();
    }
    // The loop would do nothing but move this entry through the buffer to the consumer.
    const outer = this.enter();
    this.isDirty = false;
    ledger.accept(entry, pacer.time);
    only.startAtHome(entry);
    if (this.isDirty) this.loop(undefined);
    this.depth--;
    publish(outer);
  }

  offer(entry: Entry<T>): boolean {
    if (this.isFull && this.pacer.mayOverrun(this.counts.running)) this.handOff();
    if (this.isClosed) return false;
    if (this.isFull && !this.replaces(entry)) return displace(this, entry);
    this.admit(entry);
    return true;
  }

  refuse(): void {
    this.ledger.refuse();
  }

  reserve(count: 1 | -1): void {
    this.ledger.reserve(count);
  }

  cancel(entry: Entry<T>, reason: unknown, outcome: Outcome = 'dropped'): void {
    this.inside(() => {
      if (entry.state === 'running') entry.holder?.remove(entry, outcome, reason);
      if (entry.state !== 'queued') return;
      this.buffer.remove(entry);
      this.ledger.settle(entry, outcome, reason);
    });
  }

  /**
   * Runs the loop for a sender that cannot wait. A yield would only fill the buffer under it, so
   * one item may start even if the time slice is spent.
   */
  handOff(): void {
    if (this.depth === 0) this.isHandingOff = true;
    this.run();
  }

  /** Whether there is time to start an item, or to read what a handler returned. */
  mayWork(): boolean {
    return this.pacer.step() || this.isHandingOff;
  }

  /** Moves an entry, or a batch, that was taken from the buffer to whoever will run it. */
  start(first: Entry<T>, holder: NonNullable<Entry<T>['holder']>): void {
    this.isHandingOff = false;
    for (let entry: Entry<T> | undefined = first; entry !== undefined; entry = entry.next) {
      this.ledger.start(entry, holder);
    }
  }

  halt(): void {
    this.holds++;
  }

  /** Undoes one `halt`. */
  resume(): void {
    this.holds--;
    this.run();
  }

  /** Serves no source until `resumeServing`, so that sources that are merged start level. */
  stopServing(): void {
    this.subscribing++;
  }

  resumeServing(): void {
    this.subscribing--;
    this.run();
  }

  notice(): void {
    if (!this.isAborted) this.intake?.notice?.();
  }

  expectNoMore(): void {
    if (this.state === 'open') this.state = 'closing';
  }

  close(failure?: Failure): void {
    if (this.isClosed) return;
    const outer = this.enter();
    this.state = 'closed';
    this.failure = failure;
    if (failure) this.blame(failure.error);
    this.demand.revoke();
    this.leave(outer);
  }

  /** Notes an error that ends the stage. */
  blame(error: unknown): void {
    this.errors.push(error);
  }

  /**
   * Interrupts all work, hands back every unfinished item, and fails the consumers.
   *
   * @returns With `atOnce`, which waits for no promise, the items that were handed back.
   */
  abort(error: unknown, atOnce = false): Abandoned<T>[] {
    const outer = this.enter();
    const consumers = this.isAborted || this.isEnded ? undefined : this.consumers;
    const handBack = consumers && this.interrupt(error);
    const hurry = (chore: Chore): Abandoned<T>[] => {
      if (chore === handBack) return handBack.deliver();
      return chore instanceof HandBack ? (chore as HandBack<T>).hurry() : [];
    };
    const items = atOnce ? [...(this.chores ?? [])].flatMap(hurry) : [];
    handBack?.close();
    for (const consumer of consumers ?? []) consumer.end(this.failure);
    this.leave(outer);
    return items;
  }

  beginHandBack(reason: unknown): HandBack<T> {
    return new HandBack(this, this.leftovers, reason);
  }

  await(chore: Chore): void {
    (this.chores ??= new Set()).add(chore);
  }

  /** @returns Whether the chore was still awaited. */
  excuse(chore: Chore): boolean {
    return this.chores?.delete(chore) === true;
  }

  giveUp(): void {
    for (const chore of this.chores ?? []) {
      const callback = chore.giveUp();
      if (callback) this.supervisor?.reportOpen(`${this.name}/${callback}`);
    }
    this.end();
  }

  /** Reports that a user's callback threw. */
  report(callback: string, error: unknown): void {
    if (this.supervisor) this.supervisor.report(`${this.name}/${callback}`, error);
    else reportUnhandled(error);
  }

  advise(warning: Warning): void {
    if (this.supervisor) this.supervisor.advise(warning);
    else printWarning(warning);
  }

  wanted(): void {
    if (!this.isFull) this.run();
  }

  soon(work: () => void): void {
    (this.errands ??= new Fifo()).push(work);
    this.run();
  }

  run(): void {
    if (this.depth > 0) this.isDirty = true;
    else this.leave(this.enter());
  }

  inside(work: () => void): void {
    const outer = this.enter();
    work();
    this.leave(outer);
  }

  /** @returns What to give to `leave`. */
  enter(): Relay | undefined {
    this.depth++;
    return publish(undefined);
  }

  /** @param home - The consumer whose async context is known to be in force. */
  leave(outer: Relay | undefined, home?: object): void {
    if (this.depth > 1) this.isDirty = true;
    else this.loop(home);
    this.depth--;
    if (outer !== undefined) publish(outer);
  }

  /** `leave` for a consumer that has nothing of its own to do, and so needs only a waiting item. */
  leaveIdle(outer: Relay | undefined, home: object | undefined): void {
    const isCalm = this.counts.queued + this.depth === 1 && this.state === 'open' && !this.isDirty;
    if (!isCalm || this.demand.isWanted || this.ledger.isWatched) return this.leave(outer, home);
    this.depth = 0;
    if (outer !== undefined) publish(outer);
  }

  private loop(home: object | undefined): void {
    const { crew, demand, ledger } = this;
    for (;;) {
      this.isDirty = false;
      if (this.errands !== undefined) this.runErrands(this.errands);
      const { only } = crew;
      const stepped =
        only === undefined
          ? crew.step(this.counts, home)
          : only.isAlert && only.step(only === home);
      if (ledger.room > 0 && demand.isWanted && this.subscribing === 0 && this.pacer.step()) {
        demand.serve();
      } else if (!this.isDirty && !(stepped && (only === undefined || only.isAlert))) {
        if ((this.state === 'open' && !ledger.isWatched) || this.comesToRest()) break;
      }
    }
    this.isHandingOff = false;
  }

  private runErrands(errands: Fifo<() => void>): void {
    while (errands.size > 0) errands.shift()();
    this.errands = undefined;
  }

  private comesToRest(): boolean {
    if (this.isEnded) return true;
    this.ledger.tell('changed');
    if (this.isSpent && !this.isDirty) {
      this.crew.windDown();
      if (this.counts.running === 0 && this.crew.isEmpty && !this.isHandingBack) this.end();
    }
    return !this.isDirty;
  }

  private interrupt(error: unknown): HandBack<T> {
    const handBack = this.beginHandBack(error);
    // A shutdown gives all its stages the same error, and has its report for their own.
    const own = this.supervisor ? undefined : this.failure;
    this.state = 'aborting';
    this.failure = { error };
    for (let entry; (entry = this.buffer.take());) {
      handBack.add(entry, { item: entry.item, state: 'queued' });
    }
    // The source goes first: a stage before this one would take a revoked demand as leave to emit.
    const earlier = this.intake?.stop(error) ?? undefined;
    this.overtaken = own ?? earlier;
    if (this.overtaken && this.overtaken.error !== error) {
      if (isDrainError(error)) error.cause ??= this.overtaken.error;
      else if (earlier) this.failure = { error: overtaking(error, earlier.error) };
    }
    this.demand.revoke();
    for (const consumer of this.consumers) consumer.detach(handBack);
    return handBack;
  }

  private end(): void {
    if (this.isEnded) return;
    this.state = this.isAborted ? 'aborted' : 'drained';
    this.pacer.stop();
    this.ledger.tell('ended');
    this.supervisor?.release(this);
  }
}
