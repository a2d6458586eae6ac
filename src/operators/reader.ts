/*
 * One subscription to `pull`.
 *
 * Invariants:
 * - It is in the demand's line or waits for `next()`, never both, so it holds at most one item.
 * - Every item that it reads is emitted, given to `onUnsent` or handed back.
 * - The source is closed once, and never from inside its own `next()`.
 */
import type { Subscriber } from 'rxjs';
import type { Binding } from '../engine/binding.js';
import type { Demand, Room } from '../engine/demand.js';
import { NoDemandError } from '../support/errors.js';
import type { OpenIterator } from '../support/iterators.js';
import { guard } from '../support/user-code.js';
import { young } from '../support/young.js';
import type { SourceCleanup } from './source-cleanup.js';

const NOTHING = Symbol();

export class Reader<T> {
  private isReading = false;
  private isExhausted = false;
  private readonly demand: Demand;
  /** Unset under a user's own `Demand`. */
  private readonly room: Room | undefined;
  private isStopped = false;
  /** The gates that wait for the read under way. */
  private gates: (() => void)[] | undefined = undefined;
  private held: T | typeof NOTHING = NOTHING;

  constructor(
    private readonly iterator: OpenIterator<T>,
    private readonly subscriber: Subscriber<T>,
    private readonly binding: Binding,
    private readonly cleanup: SourceCleanup<T>,
  ) {
    this.demand = binding.demand;
    this.room = binding.line?.room;
  }

  start(): void {
    if (!this.isStopped) this.binding.wait(this.turn);
  }

  /** A gate is closing, and there is no `onUnsent`. What has been read goes on, room or no room. */
  finish(stop: () => void, done: () => void): void {
    const { held, isReading } = this;
    this.held = NOTHING;
    if (isReading) (this.gates ??= []).push(done);
    stop();
    if (held !== NOTHING) this.binding.force(held, this.subscriber);
    if (!isReading) done();
  }

  stop(): void {
    if (this.isStopped) return;
    const { held, iterator, cleanup } = this;
    this.isStopped = true;
    this.held = NOTHING;
    this.binding.release();
    if (held !== NOTHING) cleanup.unsent(held);
    if (this.isReading) cleanup.awaitRead(iterator);
    if (this.isReading ? iterator.isAsync : !this.isExhausted) cleanup.close(iterator);
  }

  private readonly turn = young((): boolean => {
    if (this.isStopped) return false;
    if (this.demand.revoked) return this.fail(new NoDemandError(this.cleanup.name));
    try {
      if (this.held !== NOTHING) return this.emitHeld();
      return this.iterator.isAsync ? this.readAsync() : this.readSync();
    } catch (error) {
      return this.lose(error);
    }
  });

  private readSync(): boolean {
    this.isReading = true;
    const step = this.iterator.next() as IteratorResult<T>;
    if (step.done || this.isStopped) return this.receiveLast(step);
    this.isReading = false;
    const { value } = step;
    // The source is user code, and may have taken the room itself.
    if (this.room?.isFull) this.held = value;
    else this.binding.send(value, this.subscriber);
    return true;
  }

  private readAsync(): boolean {
    this.isReading = true;
    (this.iterator.next() as Promise<IteratorResult<T>>).then(this.arrive, this.lose);
    return false;
  }

  private readonly arrive = young((step: IteratorResult<T>): void => {
    try {
      if (step.done || this.isStopped) return void this.receiveLast(step);
      this.isReading = false;
      const { value } = step;
      if (!this.mayGoOn()) this.held = value;
      else {
        this.binding.send(value, this.subscriber);
        if (!this.isStopped && this.mayGoOn()) return void this.readAsync();
      }
      this.start();
    } catch (error) {
      this.lose(error);
    }
  });

  /** With room, time and nobody waiting, a turn would come at once, so none is asked for. */
  private mayGoOn(): boolean {
    return this.room?.mayWork?.() === true && this.demand.hasRoom;
  }

  private emitHeld(): boolean {
    const value = this.held as T;
    this.held = NOTHING;
    this.binding.send(value, this.subscriber);
    return true;
  }

  private receiveLast(step: IteratorResult<T>): false {
    const { isStopped, cleanup, iterator } = this;
    const late = step.done ? NOTHING : step.value;
    this.isReading = false;
    this.isExhausted = late === NOTHING;
    if (!isStopped) this.binding.complete(this.subscriber);
    if (late !== NOTHING) this.sendLate(late);
    if (late !== NOTHING && !iterator.isAsync) cleanup.close(iterator);
    if (isStopped) this.endRead();
    return false;
  }

  private sendLate(item: T): void {
    if (this.gates && !this.subscriber.closed) this.binding.force(item, this.subscriber);
    else this.cleanup.unsent(item);
  }

  private endRead(): void {
    for (const done of this.gates?.splice(0) ?? []) done();
    this.cleanup.readEnded();
  }

  /**
   * After the stop, a failed read is only the source's answer to being aborted, and an error
   * outside a read is one that RxJS passed up from a subscriber's teardown.
   */
  private readonly lose = young((error: unknown): false => {
    const wasReading = this.isReading;
    this.isReading = false;
    if (wasReading) this.isExhausted = !this.iterator.traits.outlivesError;
    if (!this.isStopped) return this.fail(error);
    if (wasReading) this.endRead();
    else this.cleanup.report('teardown', error);
    return false;
  });

  private fail(error: unknown): false {
    const report = (fault: unknown): void => this.cleanup.report('teardown', fault);
    guard(() => this.subscriber.error(error), report);
    return false;
  }
}
