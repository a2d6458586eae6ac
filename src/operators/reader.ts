/*
 * One subscription to `pull`.
 *
 * Invariants:
 * - It is in the demand's line or waits for `next()`, never both, so it holds at most one item.
 * - Every item that it reads is emitted or given to `onUnsent`.
 * - The source is closed once, and never from inside its own `next()`.
 */
import type { Subscriber } from 'rxjs';
import { publishing, type Demand } from '../engine/demand.js';
import { NoDemandError } from '../support/errors.js';
import { openIterator, type OpenIterator } from '../support/iterators.js';
import { attend, guard, reportUnhandled } from '../support/user-code.js';
import type { Member } from '../shutdown/member.js';
import { CONSUMERS } from '../shutdown/phases.js';
import type { Scope } from '../shutdown/scope.js';

interface ReaderOptions<T> {
  controller: AbortController | undefined;
  onUnsent: ((item: T) => unknown) | undefined;
  scope: Scope | undefined;
}

export class Reader<T> {
  private readonly iterator: OpenIterator<T>;
  private readonly subscriber: Subscriber<T>;
  private readonly demand: Demand;
  private readonly options: ReaderOptions<T>;
  private held: { value: T } | undefined = undefined;
  private leaveLine: (() => void) | undefined = undefined;
  private isReading = false;
  private isExhausted = false;
  private isStopped = false;
  /** The read and the close that are under way after the stop. */
  private looseEnds = 0;
  private member: Member | undefined = undefined;

  constructor(
    source: unknown,
    subscriber: Subscriber<T>,
    demand: Demand,
    options: ReaderOptions<T>,
  ) {
    this.iterator = openIterator<T>(source) as OpenIterator<T>;
    this.subscriber = subscriber;
    this.demand = demand;
    this.options = options;
  }

  start(): void {
    const { scope, onUnsent } = this.options;
    if (scope && onUnsent && !scope.sequence.isOver('consumers')) {
      this.member = scope.waitFor('source', 'pull');
    }
    this.subscriber.add(() => publishing(undefined, () => this.stop()));
    this.joinLine();
  }

  private joinLine(): void {
    if (!this.isStopped) this.leaveLine = this.demand.whenRoom(this.turn);
  }

  private readonly turn = (): boolean => {
    if (this.isStopped) return false;
    if (this.demand.revoked) return this.fail(new NoDemandError());
    try {
      return this.iterator.isAsync ? this.readAsync() : this.readSync();
    } catch (error) {
      return this.lose(error);
    }
  };

  private readSync(): boolean {
    this.isReading = true;
    const step = this.iterator.next() as IteratorResult<T>;
    if (!this.receive(step)) return false;
    this.subscriber.next(step.value as T);
    return true;
  }

  /** One turn asks for an item, and the next emits it. */
  private readAsync(): boolean {
    const { held } = this;
    this.held = undefined;
    if (held !== undefined) {
      this.subscriber.next(held.value);
      return true;
    }
    this.isReading = true;
    const step = this.iterator.next() as Promise<IteratorResult<T>>;
    step.then(this.arrive).then(undefined, this.lose);
    return false;
  }

  private readonly arrive = (step: IteratorResult<T>): void => {
    if (!this.receive(step)) return;
    this.held = { value: step.value as T };
    this.joinLine();
  };

  /** @returns Whether the step holds an item to emit. */
  private receive(step: IteratorResult<T>): boolean {
    const { done } = step;
    this.isReading = false;
    if (!done && !this.isStopped) return true;
    this.receiveLast(step);
    return false;
  }

  private receiveLast(step: IteratorResult<T>): void {
    if (step.done) this.isExhausted = true;
    if (!this.isStopped) return this.subscriber.complete();
    if (!step.done) this.unsent(step.value);
    if (!this.iterator.isAsync) this.close();
    this.tieUp();
  }

  /**
   * After the stop, a failed read is only the source's answer to being aborted, and an error
   * outside a read is one that RxJS passed up from a subscriber's teardown.
   */
  private readonly lose = (error: unknown): false => {
    if (this.isStopped && !this.isReading) {
      this.report('teardown', error);
      return false;
    }
    this.isExhausted ||= this.isReading;
    this.isReading = false;
    if (this.isStopped) this.tieUp();
    return this.fail(error);
  };

  private fail(error: unknown): false {
    const report = (fault: unknown): void => this.report('teardown', fault);
    if (!this.isStopped) guard(() => this.subscriber.error(error), report);
    return false;
  }

  private stop(): void {
    const { controller, scope } = this.options;
    const member = this.member;
    this.isStopped = true;
    this.looseEnds += this.isReading ? 2 : 1;
    this.leaveLine?.();
    if (this.held) this.unsent(this.held.value);
    this.held = undefined;
    if (member) scope?.giveUpSoon(member);
    if (this.iterator.isAsync || !this.isReading) this.close();
    controller?.abort();
    this.tieUp();
  }

  private close(): void {
    if (this.isExhausted) return;
    this.looseEnds++;
    const salvage = this.options.onUnsent && ((item: T) => this.unsent(item));
    // A source that is aborted through its signal may well fail in closing.
    const fail = (error: unknown): void => {
      if (!isAbort(error)) this.report('close', error);
    };
    this.iterator.close(fail, salvage, () => this.tieUp());
  }

  private unsent(item: T): void {
    const { onUnsent, scope } = this.options;
    // Even past the deadline, as long as no resource has begun to close.
    const isAwaited = this.member && scope && scope.sequence.index <= CONSUMERS;
    const member = isAwaited ? scope.waitFor('callback', 'pull/onUnsent') : undefined;
    const leave = (): void => member && scope?.leave(member);
    attend(
      () => onUnsent?.(item),
      leave,
      (error) => {
        this.report('onUnsent', error);
        leave();
      },
    );
  }

  private tieUp(): void {
    if (--this.looseEnds > 0 || !this.member) return;
    this.options.scope?.leave(this.member);
  }

  private report(callback: string, error: unknown): void {
    const { scope } = this.options;
    if (scope) scope.report(`pull/${callback}`, error);
    else reportUnhandled(error);
  }
}

function isAbort(error: unknown): boolean {
  return (error as Partial<Error> | undefined)?.name === 'AbortError';
}
