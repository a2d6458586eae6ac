import type { Observable, Subscription } from 'rxjs';
import type { After } from '../support/clock.js';
import type { Warning } from '../support/warning.js';

/** Whole items, through all their stages: `accepted = done + failed + handedBack + unacknowledged`. */
export interface ItemCounts {
  accepted: number;
  done: number;
  /** Dead letters, and items that went to `nack` with an error. */
  failed: number;
  handedBack: number;
  /** Under way in some stage, or waiting for their next attempt in memory. */
  unacknowledged: number;
  /** How often an item has failed and was sent to its store, or its first stage, to be tried again. */
  retried: number;
}

/** The items of a source that want an answer. */
export interface AckSourceView {
  readonly name: string;
  readonly items: Readonly<ItemCounts>;
  /** Closed once the source has ended, and all is answered. */
  readonly lifetime: Subscription;
  /** A watcher may set this, to hear of each item of a `withAck` as its answer falls due. */
  onAnswer?: ((item: unknown, outcome: 'done' | 'failed' | 'handedBack') => void) | undefined;
  abort(error: Error): void;
  /** Reports what is still unanswered, and ends. */
  giveUp(): void;
}

/** What the engine needs of a `Shutdown`. A stage is given to it as a `Stoppable`. */
export interface Supervisor {
  readonly after: After;
  /** How long interrupted promises get to settle. */
  readonly settleMs: number;
  /** The time from a request to its deadline. */
  readonly graceMs: number;
  /** Whether the drain has been requested. */
  readonly isStopping: boolean;
  /** Emits the time until the deadline once the drain is requested, at once if it has been. */
  readonly deadline$: Observable<number>;
  /** Whether an aborted stream completes, since its error would only be uncaught. The report has it. */
  readonly endsQuietly: boolean;
  /** How many steps a stage may take past its time slices, so that a test's outcome is not its speed's. */
  readonly sparedSteps: number;
  /** Whether it is too late for a stage to join. */
  readonly isPastConsumers: boolean;
  /** Whether `error` is how a `requestedSignal` ends a wait. */
  isRequest(error: unknown): boolean;
  adopt(stage: object): void;
  /** Hears that a stage has ended, and that its items are all accounted for. */
  release(stage: object): void;
  /** Waits for a stock operator that holds items. @returns What ends the wait. */
  awaitOperator(place: string, abort: (error: Error) => void): () => void;
  /** @returns What ends the wait. */
  awaitAnswers(answers: AckSourceView): () => void;
  /** A gate waits for a source's last item, which may yet cause follow-up work. @returns The end of that. */
  awaitGate(): () => void;
  /** Hears that a stock operator was unsubscribed with items in it. */
  reportHeld(place: string, count: number): void;
  /** Hears that a user's callback threw. */
  report(name: string, error: unknown): void;
  /** Hears that a user's callback is no longer waited for, and may still be running. */
  reportOpen(name: string): void;
  /** Hears that a watcher threw, which is no fault of the work. */
  warn(error: unknown): void;
  advise(warning: Warning): void;
}
