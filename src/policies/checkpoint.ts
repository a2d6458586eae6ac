/*
 * The last item up to which all are done, in this stage and the later ones, and the calls that commit it.
 *
 * Invariants:
 * - Only unfinished items are listed, each with the last finished one behind it. So a slow item
 *   holds back the checkpoint, and no more than one item for each unfinished one is kept.
 * - An item that was handed back never leaves the list, so no checkpoint passes it. A stored one whose
 *   claim was lost takes its old place if it comes again.
 * - Calls of one callback never overlap, even from several consumers or subscriptions.
 */
import type { Unsubscribable } from 'rxjs';
import { AckSource } from '../engine/ack-source.js';
import { Acknowledger, afterAnswers } from '../engine/acknowledger.js';
import type { Consumer } from '../engine/consumer.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import { List, type ListNode } from '../support/list.js';
import { attend } from '../support/user-code.js';
import { young } from '../support/young.js';

/** How long after a failed call the same checkpoint is tried again. */
const RETRY_MS = 1_000;
const TRAITS = { takesFailure: false, isStrict: true, isCancellable: false, isAwaited: false };

/** An unfinished item. It stands between its entry and the acknowledger that the entry came with. */
class OpenItem<T> extends Acknowledger implements ListNode<OpenItem<T>> {
  previous: OpenItem<T> | undefined = undefined;
  next: OpenItem<T> | undefined = undefined;
  behind: { item: T } | undefined = undefined;
  private isHandedBack = false;

  constructor(
    private readonly watermark: Watermark<T>,
    readonly item: T,
    ack: Acknowledger | undefined,
    readonly storedId: string | undefined,
  ) {
    super(ack ? { ...ack.traits, isStrict: true } : TRAITS, ack && [ack]);
  }

  override handedBack(): void {
    this.isHandedBack = true;
    super.handedBack();
  }

  protected override answer(): void {
    const { outcome, watermark } = this;
    const isLost = this.isCancelled && this.storedId !== undefined;
    watermark.source.count(isLost ? 'handedBack' : this.countedAs);
    if (isLost) return watermark.lose(this);
    // A failure that someone takes does not end the stream, so it must not block for ever.
    const mayBeTaken = outcome === 'failed' && !this.isHandedBack;
    if (mayBeTaken) this.whenTaken((isTaken) => watermark.close(this, isTaken));
    else watermark.close(this, outcome === 'completed');
  }
}

/** A stage has one, since its consumers share one order of items. */
class Watermark<T> {
  reached: { item: T } | undefined;
  readonly source: AckSource;
  readonly committers = new Set<CheckpointCommitter<T>>();
  private readonly openItems = new List<OpenItem<T>>();
  private readonly lost = new Map<string | undefined, OpenItem<T>>();
  /** An item came back before there was a checkpoint, so there will be none. */
  private readonly isBlocked: boolean;

  constructor(private readonly stage: Stage<T>) {
    const running = stage.consumers.flatMap(({ slots }) => slots.map(({ entries }) => entries));
    const open = [...running, stage.oldest].flatMap(batchOf);
    this.source = new AckSource(`${stage.name}/onCheckpoint`, () =>
      this.committers.forEach((each) => each.giveUp()),
    );
    this.isBlocked = stage.isHandingBack || stage.leftovers.count + stage.counts.abandoned > 0;
    for (const entry of open.sort((a, b) => a.index - b.index)) this.open(entry);
    stage.onAccept = (entry) => this.open(entry);
    stage.demand.expect(this.source);
    stage.watch({ ended: () => this.end() });
  }

  /** Whether the stage has ended, and no item of it is under way. */
  get isFinal(): boolean {
    return this.stage.isSpent && this.source.items.unacknowledged === 0;
  }

  lose(open: OpenItem<T>): void {
    this.lost.set(open.storedId, open);
    this.close(open, false);
  }

  close(open: OpenItem<T>, isDone: boolean): void {
    if (isDone && !this.isBlocked) {
      const last = open.behind ?? { item: open.item };
      if (open.previous) open.previous.behind = last;
      else this.reached = last;
    }
    if (isDone) this.openItems.remove(open);
    // The last of the items that end together stays pending, until the call has been made.
    if (this.isAdvancing) return this.source.release();
    this.isAdvancing = true;
    afterAnswers(() => this.stage.soon(this.advance));
  }

  private isAdvancing = false;

  private readonly advance = young((): void => {
    this.isAdvancing = false;
    for (const committer of this.committers) committer.advance();
    this.source.release();
  });

  private open(entry: Entry<T>): void {
    const open = new OpenItem(this, entry.item, entry.ack, entry.origin?.id).retain();
    const old = this.lost.get(open.storedId);
    this.source.join(this.stage.supervisor);
    this.source.open();
    this.openItems.insertAfter(old ?? this.openItems.last, open);
    entry.ack = open;
    if (!old) return;
    open.behind = old.behind;
    this.openItems.remove(old);
    this.lost.delete(open.storedId);
  }

  private end(): void {
    for (const committer of this.committers) committer.advance();
    this.source.end();
  }
}

/** For each callback, those who have something to commit through it. The first has the turn. */
const lines = new WeakMap<object, Set<{ call(): void }>>();

/** Commits the checkpoints of one consumer. */
export class CheckpointCommitter<T> {
  private state: 'idle' | 'waiting' | 'calling' | 'over' = 'idle';
  private told: Watermark<T>['reached'];
  /** The last call has failed, and is to be made again. */
  private retry: Unsubscribable | undefined;
  private isLastCall = false;
  private readonly watermark: Watermark<T>;
  private readonly line: Set<{ call(): void }>;

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly commit: (item: T) => unknown,
  ) {
    const watermark = (this.watermark = consumer.stage.shared(Watermark<T>));
    lines.set(commit, (this.line = lines.get(commit) ?? new Set()));
    this.told = watermark.reached;
    // A consumer that has left commits its items that are still under way, until another takes over.
    for (const other of watermark.committers) {
      if (other.consumer.isStopped) watermark.committers.delete(other);
    }
    watermark.committers.add(this);
    consumer.expect(watermark.source);
  }

  /** Whether a consumer that leaves a running queue has yet to make its last call. */
  readonly isBusy = young((): boolean => {
    if (this.consumer.stage.isSpent) {
      this.advance();
      return false;
    }
    return this.state === 'waiting' || this.state === 'calling';
  });

  /** Makes the next call, if there is one to make, once its turn has come. */
  advance(): void {
    const { watermark } = this;
    const isDue =
      this.told !== watermark.reached || (this.retry !== undefined && watermark.isFinal);
    if (this.state === 'idle' && isDue) this.enqueue();
  }

  giveUp(): void {
    const isAtWork = this.state === 'waiting' || this.state === 'calling';
    // Resources are about to close, so an item that ends later must not cause a call.
    this.state = 'over';
    this.retry?.unsubscribe();
    if (!isAtWork) return;
    this.consumer.supervisor?.reportOpen(`${this.consumer.name}/onCheckpoint`);
    // A call that hangs must not hold up those of other stages for ever.
    this.pass();
  }

  call(): void {
    const { consumer, watermark } = this;
    const { item } = (this.told = watermark.reached) as { item: T };
    const isFinal = watermark.isFinal;
    this.state = 'calling';
    // Other consumers may keep the watermark moving for ever.
    this.isLastCall = consumer.isRetiring && consumer.pool.busy === 0 && !consumer.stage.isSpent;
    attend(
      () => this.commit(item),
      () => this.conclude(),
      (error) => {
        consumer.report('onCheckpoint', error);
        if (!isFinal && !this.isLastCall && this.state === 'calling') {
          this.retry = consumer.stage.after(
            RETRY_MS,
            () => this.state === 'idle' && this.enqueue(),
          );
        }
        this.conclude();
      },
    );
  }

  private enqueue(): void {
    this.state = 'waiting';
    this.retry?.unsubscribe();
    this.retry = undefined;
    this.watermark.source.retain();
    const [first] = this.line.add(this);
    if (first === this) this.call();
  }

  private conclude(): void {
    const { consumer, watermark } = this;
    if (this.state === 'over') return;
    consumer.inside(() => {
      this.state = this.isLastCall ? 'over' : 'idle';
      // A stage that has stopped goes on to its end, before the one that took over from it.
      if (!consumer.stage.isAborted) this.pass();
      this.advance();
      if (consumer.stage.isAborted && this.state === 'idle') this.pass();
    });
    watermark.source.release();
  }

  private pass(): void {
    const [first] = this.line;
    this.line.delete(this);
    const [next] = this.line;
    if (first === this) next?.call();
  }
}
