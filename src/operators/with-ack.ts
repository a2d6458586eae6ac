import { Observable, type MonoTypeOperatorFunction, type Subscriber } from 'rxjs';
import { AckSource } from '../engine/ack-source.js';
import { Acknowledger, type AckTraits } from '../engine/acknowledger.js';
import { Carrier, carryingStage } from '../engine/carrier.js';
import { chainFrom } from '../engine/chain.js';
import type { Link } from '../engine/rxjs-internals.js';
import {
  StageSubscriber,
  downstreamOf,
  publishing,
  stageSubscriberAfter,
  tellEnd,
  type Sink,
} from '../engine/stage-subscriber.js';
import { checkKeys, checkOptional, checkType } from '../support/checks.js';
import type { Failure } from '../support/errors.js';
import { FailureLog } from '../support/failure-log.js';
import { Fifo } from '../support/fifo.js';
import { ask, attend, guard, reportTo } from '../support/user-code.js';
import { adviseTo, type Warning } from '../support/warning.js';
import { young } from '../support/young.js';

/** How to answer a source's messages. A returned promise or Observable is awaited. */
export interface AckOptions<T> {
  /** All that came of the item is done, or was filtered, dropped or taken by a `deadLetter`. */
  ack: (item: T) => unknown;
  /** The item has failed with this error, and the stream goes on. Or it was handed back, for this reason. */
  nack: (item: T, reason: unknown, outcome: 'failed' | 'handedBack') => unknown;
  /** Whether an item has been delivered before. It is then batched alone, so a bad one fails no others. */
  redelivered?: (item: T) => boolean;
  /** Names the items in reports and metrics. The default is `'messages'`. */
  name?: string;
}

/** While more answers than this are due, the source waits. */
const MAX_IN_FLIGHT = 64;

const TRAITS: AckTraits = {
  takesFailure: true,
  isStrict: true,
  isCancellable: false,
  isAwaited: false,
};

/**
 * Gives each item that passes exactly one answer, once every later stage is done with all that came
 * of it. It is for sources such as SQS, NATS or Pub/Sub, and goes before or after the gate.
 *
 * ```text
 * source      -a-b|
 * result      ----A--#B-|     a later stage fails on b, and goes on
 * answers     ----a--n        ack(a), nack(b)
 * ```
 *
 * The answers are awaited before the stream completes and before resources close, up to 64 at a time.
 * One that fails is reported. A stock operator that would hold an item fails the stream.
 *
 * An item cannot be followed behind `share` or a hand-written operator either. One that `scan`,
 * `pairwise` or `skipLast` keeps counts as passed on. An operator that throws on an item fails it,
 * and `takeWhile` hands it back.
 *
 * @example
 * ```ts
 * pull(messages).pipe(
 *   takeUntil(shutdown.requested$),
 *   withAck({ ack: (message) => message.ack(), nack: (message) => message.nak() }),
 *   boundedBatchMap(insert),
 * );
 * ```
 */
export function withAck<T>(options: AckOptions<T>): MonoTypeOperatorFunction<T> {
  checkKeys('withAck', options, ['ack', 'nack', 'redelivered', 'name']);
  checkType('ack', options.ack, 'function');
  checkType('nack', options.nack, 'function');
  checkOptional('function', { redelivered: options.redelivered });
  checkOptional('string', { name: options.name });
  return (source) =>
    new Observable<T>((subscriber) => {
      const messages = new Messages(options, subscriber);
      const stageSubscriber = new StageSubscriber(messages, subscriber);
      subscriber.add(stageSubscriber);
      subscriber.add(() => messages.source.end());
      publishing(stageSubscriber, () => stageSubscriber.observe(source));
    });
}

class Message<T> extends Acknowledger {
  /** @param parent - That of an earlier stage's item, which waits for this one. */
  constructor(
    private readonly messages: Messages<T>,
    private readonly item: T,
    parent: Acknowledger | undefined,
  ) {
    super(TRAITS, parent && [parent.retain()]);
  }

  tell({ ack, nack }: AckOptions<T>): unknown {
    const { item, why, countedAs: verdict } = this;
    return verdict === 'done' ? ack(item) : nack(item, why, verdict);
  }

  protected override answer(): void {
    const { messages, countedAs: verdict } = this;
    messages.source.count(verdict);
    messages.source.onAnswer?.(this.item, verdict);
    if (verdict === 'failed') messages.warn(this.why);
    messages.answer(this);
  }
}

/** One subscription to `withAck`. */
class Messages<T> implements Sink<T> {
  readonly source: AckSource;
  private readonly downstream: StageSubscriber | undefined;
  private readonly carrier: Carrier;
  private readonly due = new Fifo<Message<T>>();
  private readonly log = new FailureLog(this);
  private inFlight = 0;
  private isAnswering = false;
  private resume: (() => void) | undefined = undefined;

  constructor(
    private readonly options: AckOptions<T>,
    private readonly subscriber: Subscriber<T>,
  ) {
    const { name = 'messages' } = options;
    const downstream = (this.downstream = downstreamOf(subscriber));
    const start = { name, isPaced: false, supervisor: downstream?.supervisor };
    const chain = chainFrom(subscriber, start, carryingStage(subscriber));
    this.source = new AckSource(name, () => downstream?.supervisor?.reportOpen(`${name}/ack`));
    this.carrier = new Carrier(name, subscriber as Link, downstream, chain);
    stageSubscriberAfter(subscriber)?.expect(this.source);
  }

  next(item: T): void {
    const { carrier, source, subscriber } = this;
    const { redelivered } = this.options;
    const { line } = carrier;
    const outer = line?.emission;
    // Not before: a gate upstream brings its shutdown only as it is subscribed.
    if (source.items.accepted === 0) source.join(this.downstream?.supervisor);
    source.open();
    const message = new Message(this, item, outer?.ack).retain();
    if (redelivered && ask(this, 'redelivered', () => redelivered(item))) message.group = message;
    const refusal = carrier.send(
      item,
      subscriber,
      message,
      outer ? outer.isPaced : line?.isServing === true,
    );
    // The sender of the outer emission has no more to do with the item.
    if (outer) outer.hasArrived = true;
    message.release();
    if (refusal) guard(() => subscriber.error(refusal));
  }

  end(failure?: Failure): void {
    const end = (own = failure): void => guard(() => tellEnd(this.subscriber, own));
    if (failure || this.carrier.line) end();
    else this.source.whenAnswered(end);
  }

  report(callback: string, error: unknown): void {
    reportTo(this.downstream?.supervisor, `${this.source.name}/${callback}`, error);
  }

  advise(warning: Warning): void {
    adviseTo(this.downstream?.supervisor, warning);
  }

  /** A `nack` that has no parameter for the error would leave it unheard. */
  warn(error: unknown): void {
    if (this.options.nack.length < 2)
      this.log.tell(`An item of "${this.source.name}" failed`, error);
  }

  answer(message: Message<T>): void {
    if (this.isAnswering || this.inFlight >= MAX_IN_FLIGHT) {
      this.due.push(message);
      if (!this.isAnswering) this.resume ??= this.downstream?.demand?.hold();
    } else this.answerAll(message);
  }

  /** A loop, so that many synchronous answers do not grow the stack. */
  private answerAll(first?: Message<T>): void {
    const { due, resume } = this;
    this.isAnswering = true;
    if (first) this.call(first);
    while (due.size > 0 && this.inFlight < MAX_IN_FLIGHT) this.call(due.shift());
    this.isAnswering = false;
    if (due.size > 0 || !resume) return;
    this.resume = undefined;
    resume();
  }

  private call(message: Message<T>): void {
    this.inFlight++;
    attend(
      () => message.tell(this.options),
      this.answered,
      (error) => {
        this.report(message.countedAs === 'done' ? 'ack' : 'nack', error);
        this.answered();
      },
    );
  }

  private readonly answered = young((): void => {
    this.inFlight--;
    if (!this.isAnswering) this.answerAll();
    this.source.release();
  });
}
