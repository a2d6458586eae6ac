/*
 * Decides which of a consumer's items wait in the store instead of in the consumer.
 *
 * Invariants:
 * - An item is postponed while the consumer goes on, and counts as dropped. It is released only
 *   during a stop, and counts as abandoned. Neither is a hand-back, since the store has it.
 * - Only a failed attempt adds to the stored count, and only under `retry.requeue`.
 * - Where the consumer keeps an order, nothing starts after an earlier item has gone back.
 * - A checkpoint would pass a dropped item, so a consumer that has one postpones nothing.
 */
import type { Consumer } from '../engine/consumer.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type { Fillable } from '../engine/faces.js';
import type { Call, CallListener, CallMaker, Task, Work } from '../engine/task.js';
import { Layer } from '../policies/layer.js';
import { now } from '../support/clock.js';
import { summarize } from '../support/printable.js';
import type { Intent } from './intent.js';
import { RateForecast } from './rate-forecast.js';
import { Ticket } from './ticket.js';

/** An outage fails every item, and one line a minute tells of that. */
const QUIET_MS = 60_000;

export class Depot<T> {
  /** When each task that waits between two attempts is due. */
  readonly #dueAt = new Map<Task<T>, number>();
  readonly #forecast: RateForecast | undefined;
  #deadlineAt = Infinity;
  #failedTrials = 0;
  #quietUntil = -Infinity;

  constructor(
    private readonly stage: Fillable<T>,
    private readonly intent: Intent<T>,
  ) {
    const { rate, rate$ } = intent.options;
    this.#forecast = (rate ?? rate$) && new RateForecast();
  }

  readonly wrap = (task: Task<T>, outer: CallListener, makeInner: CallMaker<T>): Call =>
    new StoredAttempt(task, outer, makeInner, this);

  readonly onWait = (task: Task<T>, delayMs: number | undefined): void => {
    const { retry, breaker, key, onCheckpoint } = this.intent.options;
    const entries = batchOf(task.entries);
    const canPostpone = entries.every((entry) => Ticket.of(entry).delivery.postpone);
    if (delayMs !== undefined && retry?.requeue) this.#postpone(entries, delayMs, 1);
    else if (delayMs === undefined && breaker && canPostpone && !key && !onCheckpoint) {
      // Otherwise the few items that it holds would have all the trials. The wait grows, so that
      // trials get past any run of poison items, but slowly, as it outlasts the outage.
      const rounds = Math.ceil(Math.sqrt(++this.#failedTrials));
      this.#postpone(entries, rounds * breaker.openMs, 0);
    } else this.#dueAt.set(task, now() + (delayMs ?? 0));
  };

  /** The same at each delivery of these items. */
  readonly identify = (task: Task<T>): string =>
    JSON.stringify(batchOf(task.entries).map((entry) => Ticket.of(entry).delivery.id));

  deadlineIn(leftMs: number): void {
    this.#deadlineAt = Math.min(this.#deadlineAt, now() + leftMs);
  }

  /** The stage has come to rest. During a stop, it must not wait for what cannot start in time. */
  review({ isPaused, isBreakerOpen, rate }: Consumer<T>['status']): void {
    if (!isBreakerOpen) this.#failedTrials = 0;
    const nextStartAt = this.#forecast?.nextStartAt(rate) ?? -Infinity;
    if (!this.stage.isClosed || this.stage.isAborted) return;
    const isHeld = isPaused || isBreakerOpen || nextStartAt >= this.#deadlineAt;
    for (const [task, dueAt] of this.#dueAt) {
      if (isHeld || dueAt >= this.#deadlineAt) this.giveBack(task, undefined);
    }
    if (isHeld || this.intent.options.drain === 'running') this.#releaseQueued();
  }

  /** An attempt starts. @returns What to call for it. */
  begin(task: Task<T>, handler: Work): Work {
    const { options, Context } = this.intent;
    this.#dueAt.delete(task);
    this.#forecast?.started();
    if (options.retry?.requeue) this.#countOn(task, options.retry.attempts);
    const tickets = batchOf(task.entries).map(Ticket.of);
    const deliveries = tickets.map(({ delivery }) => delivery);
    for (const ticket of tickets) ticket.result(undefined);
    return (input, context) => handler(input, new Context(context, deliveries));
  }

  failed({ host, attempt }: Task<T>, error: unknown): void {
    if (!this.intent.retriesByDefault || now() < this.#quietUntil) return;
    this.#quietUntil = now() + QUIET_MS;
    const attempts = `attempt ${attempt.number} of ${this.intent.options.retry?.attempts}`;
    host.advise({
      code: 'HANDLER_FAILED',
      message: `A handler of "${host.name}" failed in ${attempts}: ${summarize(error)}`,
    });
  }

  /** Takes up the stored count. A batch fails as a whole, so on its last attempt the rest step out. */
  #countOn(task: Task<T>, allowed: number): void {
    const entries = batchOf(task.entries);
    const attemptOf = (entry: Entry<T>): number => Ticket.of(entry).delivery.attempts + 1;
    const attempt = entries.reduce((most, entry) => Math.max(most, attemptOf(entry)), 1);
    if (attempt > task.attempt.number) task.resume(attempt);
    if (attempt < allowed) return;
    const spared = entries.filter((entry) => attemptOf(entry) < allowed);
    this.#postpone(spared, 0, 0);
  }

  #postpone(entries: Entry<T>[], delayMs: number, spent: 0 | 1): void {
    for (const entry of entries) {
      const ticket = Ticket.of(entry);
      ticket.postpone({ delayMs, attempts: ticket.delivery.attempts + spent });
      this.stage.cancel(entry, undefined);
    }
  }

  readonly giveBack = (task: Task<T>, reason: unknown): void => {
    const { key, ordered } = this.intent.options;
    this.#dueAt.delete(task);
    for (const entry of batchOf(task.entries)) this.stage.cancel(entry, reason, 'abandoned');
    if (key || ordered) this.#releaseQueued();
  };

  #releaseQueued(): void {
    for (let entry; (entry = this.stage.oldest);) this.stage.cancel(entry, undefined, 'abandoned');
  }
}

class StoredAttempt<T> extends Layer<T> {
  constructor(
    task: Task<T>,
    outer: CallListener,
    makeInner: CallMaker<T>,
    private readonly depot: Depot<T>,
  ) {
    super(task, outer, makeInner);
  }

  override start(handler: Work): void {
    super.start(this.depot.begin(this.task, handler));
  }

  override failed(error: unknown): void {
    this.depot.failed(this.task, error);
    if (this.task.isBusy) super.failed(error);
  }
}
