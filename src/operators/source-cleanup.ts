/*
 * What is left of a `pull` after its stop, and how long a shutdown waits for it.
 *
 * A pending read may never end, so it gets half of `cleanupMs`, and giving up on it is no failure.
 * So does a clean-up that waits behind it. One that is known to be running, and `onUnsent`, may need
 * a resource, so they are awaited like any hand-back.
 */
import { fileUnder } from '../engine/abandoned.js';
import type { Member } from '../shutdown/member.js';
import { CONSUMERS } from '../shutdown/phases.js';
import type { Scope } from '../shutdown/scope.js';
import { isPlanned } from '../support/errors.js';
import type { OpenIterator } from '../support/iterators.js';
import { attend, reportTo } from '../support/user-code.js';

export class SourceCleanup<T> {
  private readonly member: Member | undefined;
  /** Why its subscription has ended, unless an operator of the user's has had enough. */
  reason: unknown = undefined;
  private closing: Member | undefined = undefined;
  private isStopping = false;
  private isReading = false;
  private isClosing = false;
  /** Whether a pending read is worth the wait: it may bring an item, or be running a clean-up. */
  private awaitsRead = false;

  constructor(
    readonly name: string,
    private readonly scope: Scope | undefined,
    private readonly onUnsent: ((item: T) => unknown) | undefined,
    isAwaited: boolean,
  ) {
    const isInTime = isAwaited && scope && !scope.sequence.isOver('consumers');
    this.member = isInTime ? scope.waitFor('source', name) : undefined;
  }

  /** Runs the stop. What it leaves under way is then waited for. */
  tieUp(stop: () => void): void {
    if (this.isStopping) return;
    stop();
    this.isStopping = true;
    if (this.member && this.isReading && this.awaitsRead) this.scope?.giveUpSoon(this.member);
    this.settle();
  }

  awaitRead(iterator: OpenIterator<T>): void {
    this.isReading = true;
    this.awaitsRead = this.onUnsent !== undefined || iterator.traits.cleansUpInNext === true;
  }

  readEnded(): void {
    this.isReading = false;
    this.settle();
  }

  close(iterator: OpenIterator<T>): void {
    this.isClosing = true;
    iterator.close(
      // A source that is aborted through its signal may well fail in closing.
      (error) => isAbort(error) || this.report('close', error),
      this.onUnsent && ((item) => this.unsent(item)),
      () => {
        this.isClosing = false;
        this.settle();
      },
    );
  }

  unsent(item: T): void {
    if (!this.onUnsent) return this.handBack(item);
    const member = this.waitFor('onUnsent');
    attend(
      () => this.onUnsent?.(item),
      () => this.leave(member),
      (error) => {
        this.report('onUnsent', error);
        this.leave(member);
      },
    );
  }

  report(callback: string, error: unknown): void {
    reportTo(this.scope, `${this.name}/${callback}`, error);
  }

  private handBack(item: T): void {
    const abandoned = { item, state: 'queued' } as const;
    if (this.reason === undefined || isPlanned(this.reason)) return;
    if (this.reason instanceof Error) fileUnder(this.reason, () => [abandoned]);
    this.scope?.keepUnsent(this.name, abandoned);
  }

  private settle(): void {
    if (!this.isStopping || (this.isReading && this.awaitsRead)) return;
    if (this.isClosing && !this.isReading) this.closing ??= this.waitFor('close');
    else this.leave(this.closing);
    this.leave(this.member);
  }

  /** Even past the deadline, as long as no resource has begun to close. */
  private waitFor(callback: string): Member | undefined {
    const { scope } = this;
    const isAwaited = this.member && scope && scope.sequence.index <= CONSUMERS;
    return isAwaited ? scope.waitFor('callback', `${this.name}/${callback}`) : undefined;
  }

  private leave(member: Member | undefined): void {
    if (member) this.scope?.leave(member);
  }
}

function isAbort(error: unknown): boolean {
  return (error as Partial<Error> | undefined)?.name === 'AbortError';
}
