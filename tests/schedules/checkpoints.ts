/* An `onCheckpoint` that holds each call against the books. */
import { fateOf } from './fates.js';
import { isAhead, precedes } from './order.js';
import type { Entry } from './stage-book.js';
import type { WorkerBook } from './worker-book.js';
import type { Auditor, Item } from './world.js';

/** Work by hand that has failed is handed back, though only the report may show that. */
const isDone = (entry: Entry) =>
  !entry.handedBack &&
  fateOf(entry) !== undefined &&
  (fateOf(entry) !== 'failed' || !!entry.letter || !!entry.isUnanswered);

/** The items of a batch are answered together, those that were cancelled too. */
const mayBeUnanswered = ({ cancelled, run }: Entry) =>
  cancelled === 'perhaps' || (!!cancelled && run?.isOver === false);

export class Checkpoints implements Auditor {
  isCalling = false;
  private last?: Entry;
  /** Unfinished when a checkpoint passed them. A sender may yet hear that it had been refused. */
  private readonly passed = new Set<Entry>();
  /** A call outlasted the shutdown, so that no other could follow. */
  private wasCutOff = false;
  /** Items had been handed back when it joined, and nothing tells it where they stood. */
  private readonly cameLate: boolean;

  constructor(
    private readonly worker: WorkerBook,
    private readonly ms: number | undefined,
  ) {
    // Work that is over, and not done, has been handed back, though only the report may show that.
    this.cameLate = worker.stage.entries.some(
      (entry) => entry.handedBack ?? (entry.run?.isOver && !isDone(entry)),
    );
    worker.world.auditors.push(this);
    worker.world.hasCheckpoints = true;
  }

  readonly commit = (item: Item) => {
    const { stage, world, name } = this.worker;
    const { last, ms } = this;
    const entry = stage.entryOf(item);
    world.note(name, 'commits', item);
    if (this.isCalling) stage.broke('checkpoint', item, 'is committed beside another call');
    if (last && (entry === last || precedes(entry, last))) {
      stage.broke('checkpoint', item, `is committed after #${last.item.id}`);
    }
    for (const other of stage.entries) {
      if ((other === entry || precedes(other, entry)) && !isDone(other)) this.passed.add(other);
    }
    this.last = entry;
    this.isCalling = true;
    const finish = () => {
      this.isCalling = false;
      this.wasCutOff ||= stage.isGivenUp();
    };
    const save = () => {
      world.inside('onCheckpoint');
      return ms === undefined ? finish() : world.clock.sleep(ms).then(finish);
    };
    return stage.resource ? stage.resource.use(`onCheckpoint of ${name}`, save) : save();
  };

  atRest() {
    // The items of a batch are answered together.
    const isBurying = this.worker.stage.entries.some(({ letter }) => letter?.isActive);
    if (!this.isCalling && !isBurying && this.worker.world.isCalm) this.checkIsLatest();
  }

  atEnd() {
    const { last, worker } = this;
    for (const entry of worker.stage.entries) {
      const isBehind = last && (entry === last || precedes(entry, last));
      if (entry.handedBack ? isBehind : this.passed.has(entry) && !entry.refused) {
        worker.stage.broke('checkpoint', entry.item, 'was unfinished, yet a checkpoint passed it');
      }
    }
    // A job's last result that an abort cuts off on its way is not taken as delivered.
    const mayBeCutOff = worker.traits.emitsJobs && !worker.hasCompleted;
    if (!this.wasCutOff && !mayBeCutOff) this.checkIsLatest();
  }

  private checkIsLatest() {
    // A checkpoint also waits for the later stages, which these books do not follow an item into.
    if (this.cameLate || this.worker.stage.workers.some(({ feedsStage }) => feedsStage)) return;
    const { last, worker } = this;
    const { entries } = worker.stage;
    // What others settle after this consumer has left is not for it to commit.
    const isOthers = ({ run }: Entry) =>
      worker.hasEnded && worker.traits.isOfQueue && run?.worker !== worker;
    const gaps = entries.filter(
      (entry) => !entry.refused && (!isDone(entry) || mayBeUnanswered(entry) || isOthers(entry)),
    );
    // Under `ordered`, an item also waits for a younger one that has taken over a place before it.
    const isBefore = (entry: Entry, gap: Entry) =>
      precedes(entry, gap) && (!worker.plan.ordered || !gap.inherits || isAhead(entry, gap));
    const due = entries.findLast(
      (entry) => entry.run?.worker === worker && gaps.every((gap) => isBefore(entry, gap)),
    );
    if (due && (!last || precedes(last, due))) {
      worker.stage.broke('checkpoint', due.item, 'is done, and no checkpoint has reached it');
    }
  }
}
