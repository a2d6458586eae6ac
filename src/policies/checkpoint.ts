/*
 * The last item up to which all are done, and the calls that commit it.
 *
 * Invariants:
 * - Only unfinished items are listed, each with the last finished one behind it. So a slow item
 *   holds back the checkpoint, and no more than one item for each unfinished one is kept.
 * - An item that was handed back never leaves the list, so no checkpoint passes it.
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
    if (stage.isHandingBack || stage.leftovers.count > 0) this.open(undefined);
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

/** @returns A function that says whether a checkpoint is yet to be committed. */
export function commitCheckpoints<T>(
  consumer: Consumer<T>,
  commit: (item: T) => unknown,
): () => boolean {
  const { stage } = consumer;
  const frontier = (frontiers.get(stage) as Frontier<T> | undefined) ?? new Frontier(stage);
  frontiers.set(stage, frontier);
  let told = frontier.reached;
  let isCalling = false;
  const isBusy = (): boolean => isCalling || told !== frontier.reached;
  const call = (): void => {
    const { item } = (told = frontier.reached) as { item: T };
    const done = (): void => consumer.inside(() => (isCalling = false));
    isCalling = true;
    attend(
      () => commit(item),
      done,
      (error) => {
        stage.report('onCheckpoint', error);
        done();
      },
    );
  };
  const chore: Chore = {
    giveUp() {
      if (!isCalling && isBusy()) call();
      if (isCalling) return 'onCheckpoint';
    },
  };
  const unwatch = stage.watch({
    changed() {
      if (!isCalling && isBusy()) call();
      if (isBusy()) stage.await(chore);
      else stage.excuse(chore);
      // The items of a consumer that has left may still finish, as long as they are on their way back.
      if (consumer.isStopped && !stage.isHandingBack) unwatch();
    },
    ended: () => !isCalling && isBusy() && call(),
  });
  return isBusy;
}
