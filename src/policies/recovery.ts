import { noop } from 'rxjs';
import { Call } from '../engine/call.js';
import { deadline, now } from '../support/clock.js';
import type { Consumer } from '../engine/consumer.js';
import { Attempt, Context } from '../engine/context.js';
import { HandlerTimeoutError } from '../support/errors.js';
import { HandBack } from '../engine/hand-back.js';
import type { PolicyOptions } from '../engine/options.js';
import type { Slot } from '../engine/slot.js';
import { awaitable } from '../support/user-code.js';
import type { RateLimit } from './rate.js';
import { retryDelay } from './retry.js';

/** What happens when an attempt goes wrong: `timeoutMs`, then `retry`, then `deadLetter`. */
export class Recovery<T> {
  private readonly consumer: Consumer<T>;
  private readonly options: PolicyOptions<T>;
  private readonly rate: RateLimit | undefined;

  constructor(consumer: Consumer<T>, options: PolicyOptions<T>, rate: RateLimit | undefined) {
    this.consumer = consumer;
    this.options = options;
    this.rate = rate;
  }

  /** An attempt is about to start. */
  startClock(slot: Slot<T>): void {
    slot.clock = 0;
    this.resume(slot);
  }

  /** A handler's iterable waits to be read. That time is not the handler's, so it does not count. */
  suspend(slot: Slot<T>): void {
    if (this.options.timeoutMs === undefined) return;
    slot.stopTimer();
    slot.clock = Math.max(0, now() - slot.clock);
  }

  resume(slot: Slot<T>): void {
    const { timeoutMs } = this.options;
    if (timeoutMs === undefined) return;
    const { stage } = this.consumer;
    const leftMs = timeoutMs - slot.clock;
    const expire = (): void => slot.interrupt(new HandlerTimeoutError(stage.name, timeoutMs));
    slot.clock = now() - slot.clock;
    if (leftMs < 0) expire();
    else slot.timer = deadline(stage.after, leftMs, this.inside(expire));
  }

  recover(slot: Slot<T>, error: unknown): void {
    const { retry, deadLetter } = this.options;
    const attempt = slot.current.number;
    let again = false;
    try {
      again =
        !!slot.handler &&
        !!retry &&
        attempt < retry.attempts &&
        (retry.when?.(error, attempt) ?? true);
    } catch (fault) {
      this.consumer.stage.report('retry.when', fault);
    }
    if (!slot.isBusy) return;
    if (retry && again) this.retryIn(slot, retryDelay(retry, attempt));
    else if (deadLetter) this.deadLetter(slot, error, deadLetter);
    else this.consumer.fail(slot, error, error);
  }

  /** Under a `Shutdown`, timed-out promises get the time to settle that interrupted ones get. */
  stop(): void {
    const handBack = new HandBack(this.consumer.stage);
    for (const slot of this.consumer.slots.lingering()) {
      const straggler = { giveUp: noop };
      handBack.waitFor(straggler);
      const { afterCall } = slot;
      slot.afterCall = () => {
        afterCall?.();
        handBack.settled(straggler);
      };
    }
    handBack.close();
  }

  private retryIn(slot: Slot<T>, delayMs: number): void {
    const retry = (): void => {
      if (slot.call.pending) {
        slot.afterCall = retry;
        return;
      }
      const waitMs = this.rate?.waitMs();
      if (waitMs) return this.retryIn(slot, waitMs);
      this.rate?.spend();
      slot.current = new Attempt(slot.current.number + 1, slot.current.index);
      slot.attempt();
    };
    slot.timer = this.consumer.stage.after(delayMs, this.inside(retry));
  }

  /** Sends a slot's items one by one. Each counts as failed once `deadLetter` has taken it. */
  private deadLetter(
    slot: Slot<T>,
    error: unknown,
    send: (item: T, error: unknown) => unknown,
  ): void {
    const consumer = this.consumer;
    const context = new Context(slot.current);
    let sending = false;
    let sent = true;
    const sendAll = (): void => {
      sending = true;
      while (sent && slot.entries && slot.isBusy) {
        sent = false;
        letter.start((item) => awaitable(send(item, error)), slot.entries.item, context);
      }
      sending = false;
      if (sent && slot.isBusy) slot.finished();
    };
    const finished = (): void => {
      slot.failFirst(error);
      sent = true;
      if (!sending) sendAll();
    };
    const letter = new Call(consumer.stage, {
      emitted: noop,
      yielded: noop,
      resolved: finished,
      finished,
      failed: (fault) => consumer.fail(slot, error, fault),
    });
    slot.letter = letter;
    slot.failure = { error };
    sendAll();
  }

  private inside(work: () => void): () => void {
    const { stage } = this.consumer;
    return () => {
      const outer = stage.enter();
      work();
      stage.leave(outer);
    };
  }
}
