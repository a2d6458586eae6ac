/*
 * Watches one stock operator that may hold items, such as `concatMap` or `bufferTime`.
 *
 * An item that enters it is held if the operator leaves a subscription open for it, or opens none
 * and passes nothing on. Otherwise the item was passed on or filtered.
 */
import { isObservable, type Subscription } from 'rxjs';
import { young } from '../support/young.js';
import {
  LinkField,
  hasPlainInput,
  intercept,
  isStopped,
  isWork,
  keepsEveryItem,
  type Link,
} from './rxjs-internals.js';

/** Hears what an operator does with the items of a chain. */
export interface OperatorListener {
  /** It passes on a value, which may stand for items that came earlier. */
  passes(value: unknown, next: (value: unknown) => void, isOfHeldItems: boolean): void;
  /** It has kept an item back or, without `isAtEntry`, passes one on that it had kept. */
  delays(isAtEntry: boolean): void;
  /** Its subscription is ending while it holds items. */
  loses(operator: StockOperator): void;
}

const watched = new LinkField<StockOperator>();
const inputs = new LinkField<OperatorListener>();
/** Counts what all watched operators pass on: an item of a window comes out of a later one. */
let passed = 0;

export class StockOperator {
  /** Called when it may have come to hold less. */
  readonly onRelease = new Set<(operator: StockOperator) => void>();
  /** How many items it has held, and how many windows or groups it has left open. */
  taken = 0;
  windows = 0;
  /** It is free to collect items in memory, so those do not count as taken. */
  mayCollect = false;
  /** It has ended in the middle of work on an item. */
  isCutOff = false;
  /** It keeps items in memory, or starts work on every item, or on some. */
  kind: 'buffers' | 'queues' | 'chooses' = 'buffers';
  /** The subscriptions that it has open for items. */
  private working = 0;
  /** The items for which it has neither opened a subscription nor passed anything on. */
  private waiting = 0;
  /** The latest item that it held, and the input through which that came. */
  newest: unknown = undefined;
  private input: Link | undefined = undefined;
  /** Whether it has passed something on since the latest item for which it started work. */
  private hasAnswered = false;
  /** The input whose item it is working on right now. */
  private entered: Link | undefined = undefined;
  private passing = 0;
  private opened: Subscription | undefined = undefined;
  private isOver = false;

  private constructor(
    readonly output: Link,
    private listener: OperatorListener,
  ) {
    intercept(output, 'next', (next) => (value) => this.pass(value, next));
    intercept(output, 'add', (add) => (teardown) => {
      add(teardown);
      if (isWork(teardown)) this.open(teardown);
    });
    intercept(output, 'complete', (complete) => () => {
      // Only a `takeUntil` after it completes the output while work is queued or the input is open.
      this.end(this.kind === 'queues' || (this.input !== undefined && !isStopped(this.input)));
      complete();
    });
    intercept(output, 'unsubscribe', (unsubscribe) => () => {
      this.end(true);
      try {
        unsubscribe();
      } finally {
        this.released();
      }
    });
  }

  /** Several senders may share an operator. Each input has the listener that came to it last. */
  static watch(input: Link, output: Link, listener: OperatorListener): StockOperator {
    const operator =
      watched.get(output) ?? watched.set(output, new StockOperator(output, listener));
    if (!inputs.get(input)) {
      intercept(input, 'next', (next) => (value) => operator.enter(input, value, next));
    }
    inputs.set(input, listener);
    return operator;
  }

  /** Whether anything is yet to come of the items that it was given. */
  get isBusy(): boolean {
    return !this.isOver && this.working + this.passing + this.held > 0;
  }

  get isPassing(): boolean {
    return this.passing > 0;
  }

  get held(): number {
    const { kind, working, waiting } = this;
    if (kind === 'queues') return working + waiting;
    if (kind === 'chooses') return this.hasAnswered ? 0 : working;
    // What enters through a side input, such as the second of `withLatestFrom`, is no item.
    return waiting > 0 && !hasPlainInput(this.output) ? waiting : 0;
  }

  private enter(input: Link, value: unknown, next: (value: unknown) => void): void {
    if (isStopped(input)) return next(value);
    const { entered, opened: outer } = this;
    const before = passed;
    this.entered = input;
    this.opened = undefined;
    next(value);
    const opened = this.opened as Subscription | undefined;
    this.classify();
    this.entered = entered;
    this.opened = outer;
    if (opened) this.hasAnswered = passed !== before;
    if (opened ? opened.closed : passed !== before) return;
    this.newest = value;
    this.input = input;
    this.listener = inputs.get(input) as OperatorListener;
    if (opened && isObservable(value)) this.windows++;
    else if (opened || !this.mayCollect || this.kind !== 'buffers') this.taken++;
    if (!opened) this.waiting++;
    // A window or a group stays open while its items flow through.
    else if (this.kind === 'queues' && !isObservable(value)) this.listener.delays(true);
  }

  /** Not before the work has started: its subscription is added while it is still being built. */
  private classify(): void {
    const { entered, opened } = this;
    if (entered && opened) this.kind = keepsEveryItem(entered, opened) ? 'queues' : 'chooses';
  }

  private open(work: Subscription): void {
    // `concatMap` starts a waiting item, and `expand` a result, outside the item's own emission.
    if (!this.entered && (this.kind !== 'queues' || !('next' in work))) return;
    if (this.entered) this.opened = work;
    if (this.kind === 'buffers') this.kind = 'chooses';
    if (this.waiting > 0) this.waiting--;
    this.working++;
    work.add(this.closed);
  }

  private readonly closed = young((): void => {
    this.working--;
    this.released();
  });

  private pass(value: unknown, next: (value: unknown) => void): void {
    this.classify();
    const { entered, kind, input } = this;
    const isFlush = kind === 'buffers' && this.held > 0;
    // What a buffer gives out as its input completes is not late.
    const isLate = kind === 'queues' || (isFlush && !isStopped(input as Link));
    if (isLate && !entered) this.listener.delays(false);
    if (kind === 'buffers') this.waiting = this.waitingAfter(value);
    passed++;
    this.hasAnswered = true;
    this.entered = undefined;
    this.passing++;
    try {
      this.listener.passes(value, next, isFlush);
    } finally {
      this.entered = entered;
      this.passing--;
    }
    this.released();
  }

  /** A buffer gives out all that it has. `zip` gives one item, unless it had none waiting. */
  private waitingAfter(value: unknown): number {
    const { waiting, newest } = this;
    if (waiting === 0 || this.entered) return 0;
    const isAll = Array.isArray(value) && value.length >= waiting && value.includes(newest);
    return isAll ? 0 : waiting - 1;
  }

  private end(isCutOff: boolean): void {
    if (this.isOver) return;
    this.isOver = true;
    this.isCutOff = isCutOff && this.kind === 'queues' && this.held > 0;
    if (isCutOff && this.held > 0) this.listener.loses(this);
  }

  private released(): void {
    if (this.onRelease.size > 0) for (const listener of [...this.onRelease]) listener(this);
  }
}
