/*
 * The last item up to which all are done, and the calls that commit it.
 *
 * Invariants:
 * - Only unfinished items are listed, each with the last finished one behind it. So a slow item
 *   holds back the checkpoint, and no more than one item for each unfinished one is kept.
 * - An item that was handed back never leaves the list, so no checkpoint passes it.
 * - Calls of one callback never overlap, even from several consumers or subscriptions.
 * - While a checkpoint is yet to be committed, the stage has a chore, and so does not end.
 */
import type { Consumer } from '../engine/consumer.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type { Chore } from '../engine/hand-back.js';
import type { Stage } from '../engine/stage.js';
import { List, type Link } from '../support/list.js';
import { attend } from '../support/user-code.js';

interface Gap<T> extends Link<Gap<T>> {
  behind: { item: T } | undefined;
}

/** A stage has one, since its consumers share one order of items. */
class Frontier<T> {
  reached: { item: T } | undefined;
  private readonly gaps = new List<Gap<T>>();
  private readonly gapOf = new Map<Entry<T>, Gap<T>>();

  constructor(stage: Stage<T>) {
    const running = stage.consumers.flatMap(({ tasks }) => tasks.map(({ entries }) => entries));
    const open = [...running, stage.oldest].flatMap(batchOf);
    if (stage.isHandingBack || stage.leftovers.count + stage.counts.abandoned > 0)
      this.open(undefined);
    for (const entry of open.sort((a, b) => a.index - b.index)) this.open(entry);
    stage.watch({
      accepted: (entry) => this.open(entry),
      handedBack: (entry) => this.gapOf.delete(entry),
      settled: (entry) => this.close(entry),
    });
  }

  private open(entry: Entry<T> | undefined): void {
    const gap = { previous: undefined, next: undefined, behind: undefined };
    this.gaps.push(gap);
    if (entry) this.gapOf.set(entry, gap);
  }

  private close(entry: Entry<T>): void {
    const gap = this.gapOf.get(entry);
    if (!gap) return;
    const last = gap.behind ?? { item: entry.item };
    if (gap.previous) gap.previous.behind = last;
    else this.reached = last;
    this.gapOf.delete(entry);
    this.gaps.remove(gap);
  }
}

const frontiers = new WeakMap<object, unknown>();
/** For each callback, those who have something to commit through it. The first has the turn. */
const lines = new WeakMap<object, Set<{ advance(): void }>>();

/** Commits the checkpoints of one consumer. */
export class Committer<T> implements Chore {
  private state: 'idle' | 'calling' | 'calling-last' | 'over' = 'idle';
  private told: Frontier<T>['reached'];
  private readonly frontier: Frontier<T>;
  private readonly line: Set<{ advance(): void }>;

  constructor(
    private readonly consumer: Consumer<T>,
    private readonly commit: (item: T) => unknown,
  ) {
    const { stage } = consumer;
    this.frontier = (frontiers.get(stage) as Frontier<T> | undefined) ?? new Frontier(stage);
    frontiers.set(stage, this.frontier);
    stage.hasCheckpoint = true;
    this.line = lines.get(commit) ?? new Set();
    lines.set(commit, this.line);
    this.told = this.frontier.reached;
    const unwatch = stage.watch({
      changed: () => {
        this.advance();
        if (this.isBusy()) stage.await(this);
        else stage.excuse(this);
        // The items of a consumer that has left may still finish, as long as they are on their way back.
        if (consumer.isStopped && !stage.isHandingBack) unwatch();
      },
      ended: () => this.giveUp(),
    });
  }

  /** Whether a checkpoint is yet to be committed. */
  readonly isBusy = (): boolean =>
    this.state === 'idle' ? this.told !== this.frontier.reached : this.state !== 'over';

  /** Makes the next call, if there is one to make and its turn has come. */
  advance(): void {
    if (this.state !== 'idle' || !this.isBusy()) return;
    const [first] = this.line.add(this);
    if (first === this) this.call();
  }

  giveUp(): string | void {
    this.advance();
    if (!this.isBusy()) return;
    this.state = this.state === 'idle' ? 'over' : 'calling-last';
    // A call that hangs must not hold up those of other stages for ever.
    this.pass();
    return 'onCheckpoint';
  }

  private call(): void {
    const { consumer } = this;
    const { item } = (this.told = this.frontier.reached) as { item: T };
    // Other consumers may keep the frontier moving for ever.
    this.state = consumer.isRetiring && consumer.pool.busy === 0 ? 'calling-last' : 'calling';
    attend(
      () => this.commit(item),
      () => this.conclude(),
      (error) => {
        consumer.report('onCheckpoint', error);
        this.conclude();
      },
    );
  }

  private conclude(): void {
    this.consumer.inside(() => {
      this.state = this.state === 'calling-last' ? 'over' : 'idle';
      // A stage that has stopped goes on to its end, before the one that took over from it.
      if (this.consumer.stage.isAborted && this.isBusy()) this.advance();
      else this.pass();
    });
  }

  private pass(): void {
    this.line.delete(this);
    const [next] = this.line;
    next?.advance();
  }
}
