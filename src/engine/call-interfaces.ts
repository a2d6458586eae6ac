/* The interfaces between a slot and the calls that do its work. A policy is a call around a call. */
import type { Unsubscribable } from 'rxjs';
import type { Warning } from '../support/warning.js';
import type { Attempt, HandlerContext } from './context.js';
import type { Entry, EntryErrors } from './entry.js';
import type { LaterStages, StageSubscriber } from './stage-subscriber.js';

export type Work = (input: unknown, context: HandlerContext) => unknown;

/** Hears of the end of a stopped call: with its last results if it succeeded after all. */
export type LateListener = (results: unknown[] | undefined) => void;

/** The work on a slot's items. It can be started again once it is over. */
export interface Call {
  /** Something is under way that cannot be stopped: the handler itself, a promise or a claim. */
  readonly isPending: boolean;
  /** A job has been given out, and nobody has run or settled it. */
  readonly isUnsettled?: boolean | undefined;
  start(handler: Work): void;
  /** There is room and time for another result. */
  fetch(): void;
  /** Stops what can be stopped. If something is pending, the `late` of the last stop hears of its end. */
  stop(reason: unknown, late: LateListener): void;
}

/** Hears how a call goes. It is only ever told from inside the stage. */
export interface CallListener {
  /** An Observable emitted. */
  emitted(value: unknown): void;
  /** The call waits for `fetch`, and has these results so far. */
  waiting(results: unknown[]): void;
  /** A promise resolved: its value is the only result. */
  resolved(value: unknown): void;
  /** The call is over, with these last results. */
  finished(results?: unknown[]): void;
  failed(error: unknown): void;
}

export type CallMaker<T> = (slot: SlotView<T>, listener: CallListener) => Call;

/** Where one item's results go, if not to the consumer's subscriber. */
export interface Recipient {
  /** Whether they wait for room in the next stage. */
  readonly isPaced: boolean;
  /** The subscriber that gets them. */
  readonly subscriber: object | undefined;
  next(value: unknown): void;
  complete(): void;
}

/** What a call needs of its consumer. */
export interface CallHost {
  readonly name: string;
  readonly isEntered: boolean;
  readonly outlet: { readonly onward: LaterStages };
  enter(): StageSubscriber | undefined;
  /** @param isHome - Whether the consumer's own async context is known to be in force. */
  leave(outer: StageSubscriber | undefined, isHome?: boolean): void;
  inside(work: () => void): void;
  /** A timer whose work runs inside the stage. */
  after(delayMs: number, work: () => void): Unsubscribable;
  report(callback: string, error: unknown): void;
  advise(warning: Warning): void;
}

/** What a call sees of its slot. */
export interface SlotView<T> {
  readonly host: CallHost;
  /** The item, or the batch. */
  readonly entries: Entry<T> | undefined;
  readonly attempt: Attempt;
  /** It still has items. User code may end that at any moment. */
  readonly isBusy: boolean;
  /** It holds results that have not been passed on. */
  readonly isHolding: boolean;
  readonly isParked: boolean;
  /** Each of its items has a submitter, a store or a `nack` that takes its failure. */
  readonly isAnswered: boolean;
  /** Set if its attempt has failed item by item. They stand in for that attempt's one error. */
  readonly ownErrors: EntryErrors<T> | undefined;
  failEach(errors: EntryErrors<T>): void;
  errorOf(entry: Entry<T>, common: unknown): unknown;
  redirect(recipient: Recipient): void;
  /** The attempt has failed, and another will follow. */
  backOff(): void;
  /** Lets another item have its worker, while it backs off. */
  park(): void;
  /** Ends the backing off. If it is parked, there must be a free worker. */
  resume(attempt: number): void;
  /** There will be no further attempt, and its items go to the dead letters. */
  deadLetter(error: unknown): void;
  /** There will be no further attempt, and a stream is about to hear of the error. */
  giveUp(error: unknown): void;
  /** Counts the first of its items as failed, since a dead letter has taken it. */
  failFirst(error: unknown): void;
  /** If a stop is why the attempt has failed, gives its items back. @returns Whether it did. */
  giveBackIfStopped(error: unknown): boolean;
  /** Hands its items back, because whoever worked on them has let go. */
  abandon(reason: unknown): void;
}
