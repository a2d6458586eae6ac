/*
 * The oracle's record of one stage or queue: what went in, and what came out other than through a
 * handler. It is written only from what the program sees, never from the library's counts.
 */
import type { Abandoned } from 'rx-drain';
import { Bound, bytesOf } from './bound.js';
import { fateOf, misfit } from './fates.js';
import { isAhead, overtook, precedes } from './order.js';
import type { Call, Run } from './run.js';
import type { BufferPlan } from './scenario.js';
import type { Resource } from './supervisor.js';
import type { WorkerBook } from './worker-book.js';
import type { Auditor, Item, World } from './world.js';

/** A line of items that keep their order: one source, or all of a queue's waiting senders. */
export interface Lane {
  /** It waits for room, so it never overflows. */
  isPaced?: boolean;
  /** Its sender hears whether an item was accepted. Otherwise no news is good news. */
  isAnswered?: boolean;
}

/** A lane, and the items of another that is merged into it and cannot wait. */
export interface Lanes extends Lane {
  beside?: Lane & { items: Set<Item> };
}

export const laneOf = (lanes: Lanes, item: Item): Lane =>
  lanes.beside?.items.has(item) ? lanes.beside : lanes;

/** The program cannot see the moment of acceptance, only that it is between two others. */
export interface Entry {
  item: Item;
  lane: Lane;
  sentAt: number;
  acceptedBy: number;
  refused?: 'while open' | 'perhaps after the end';
  /** A `submit` does not say when its item is accepted. */
  isUnanswered?: boolean;
  hasSecondBound: boolean;
  /** The first item in the place that it took over under `latestBy`. */
  inherits?: Entry | 'perhaps';
  droppedAt?: number;
  /** It was replaced, or it may have been refused: the oldest need not have gone first. */
  leftOutOfTurn?: boolean;
  /** A cancellation does nothing to an item that has just ended in another way. */
  cancelled?: 'surely' | 'perhaps';
  run?: Run;
  letter?: Call;
  handedBack?: Abandoned<Item>;
}

export class StageBook implements Auditor {
  readonly entries: Entry[] = [];
  readonly workers: WorkerBook[] = [];
  readonly bound = new Bound(this);
  /** That of its shutdown. */
  resource?: Resource;
  /** Whether its shutdown has stopped waiting for it. Unlike `resource`, a latecomer has this too. */
  isGivenUp = () => false;
  isPaused = false;
  /** The moment at which the program aborted its queue, or closed it to all senders. */
  closedAt = Infinity;
  private readonly byItem = new Map<Item, Entry>();

  constructor(
    readonly world: World,
    readonly name: string,
    readonly plan: BufferPlan & { prioritized?: true },
  ) {
    world.auditors.push(this);
  }

  /** The accepted items that have not left the buffer, as far as the program knows. */
  get queued() {
    return this.entries.filter(
      (entry) => entry.acceptedBy < Infinity && !hasLeft(entry) && !entry.cancelled,
    );
  }

  /** Those, and the items of which it cannot know yet whether they are in. */
  get mayBeQueued() {
    return this.unstarted.filter(
      (entry) => entry.acceptedBy < Infinity || entry.isUnanswered || !entry.lane.isAnswered,
    );
  }

  get unstarted() {
    return this.entries.filter((entry) => !hasLeft(entry) && !entry.cancelled);
  }

  get isQueue() {
    return this.name === 'queue';
  }

  get hasRoom() {
    return this.bound.hasRoom();
  }

  /** An operator has refused an item, and takes no more. It fails once it has drained. */
  get hasOverflowed() {
    return (
      !this.plan.overflow && this.entries.some(({ refused, lane }) => refused && !lane.isAnswered)
    );
  }

  /** Their answers come late, and so does the news of what a taker got. */
  get hasSenders() {
    return this.entries.some(({ lane }) => lane.isAnswered) || this.workers.some((w) => w.isTaker);
  }

  isTooLarge(item: Item) {
    return item.bytes > (this.plan.maxBytes ?? Infinity);
  }

  entryOf(item: Item) {
    const entry = this.byItem.get(item);
    if (!entry) this.broke('exactly once', item, 'was never sent here');
    return entry ?? this.sent(item, {});
  }

  sent(item: Item, lane: Lane) {
    this.world.note(this.name, 'is sent', item);
    const hasSecondBound = this.bound.allowsSecond(lane);
    const sentAt = this.world.moment();
    const entry: Entry = { item, lane, sentAt, acceptedBy: Infinity, hasSecondBound };
    // A stage before this one may be unsubscribed for it.
    if (this.isTooLarge(item) && !lane.isAnswered) this.world.expectStop();
    this.entries.push(entry);
    this.byItem.set(item, entry);
    return entry;
  }

  accepted(entry: Entry) {
    if (entry.acceptedBy < Infinity) return;
    entry.acceptedBy = this.world.moment();
    if (entry.refused) this.broke('exactly once', entry.item, 'was both refused and accepted');
    if (this.isTooLarge(entry.item)) this.broke('capacity', entry.item, 'is above maxBytes');
  }

  refused(entry: Entry) {
    this.world.note(this.name, 'refuses', entry.item);
    if (entry.refused || entry.acceptedBy < Infinity) {
      this.broke('exactly once', entry.item, 'was refused after it had been answered');
    }
    entry.refused =
      this.world.isCalm && !entry.lane.isAnswered ? 'while open' : 'perhaps after the end';
  }

  /** `onDrop` gets the items that were refused, those that were pushed out, and those replaced. */
  dropped(item: Item) {
    const entry = this.entryOf(item);
    if (this.isTooLarge(item) || this.cameTooLate(entry)) return this.refused(entry);
    if (this.replaced(entry)) return;
    if (this.plan.overflow !== 'drop-oldest') {
      this.bound.overflowed(entry);
      if (entry.lane.isPaced) this.broke('demand', item, 'overflowed, though its source is paced');
      return this.refused(entry);
    }
    this.world.note(this.name, 'drops', item);
    if (this.entries.every(({ lane }) => lane.isPaced)) {
      this.broke('demand', item, 'was pushed out, though every source is paced');
    }
    this.leavesBuffer(entry, 'dropped');
    entry.leftOutOfTurn = this.bound.hadPermits && entry === this.entries.at(-1);
    entry.droppedAt = this.world.moment();
  }

  /** The program is about to cancel the item. */
  cancelled(entry: Entry) {
    const { world } = this;
    const { run } = entry;
    world.note(this.name, 'is told to cancel', entry.item);
    if (entry.refused || entry.droppedAt || entry.handedBack || entry.letter) return;
    const isEnding = run && (run.last.hasEndedIn(world.clock.turn) || run.isSpent);
    const isPassingOn = run?.last.outcome === 'succeeded' && run.owed.length === 0;
    entry.cancelled = world.isCalm && !isEnding && !isPassingOn ? 'surely' : 'perhaps';
    if (run?.mayBeCancelled) run.worker.breaker?.ended(run, run.last, 'cancelled');
  }

  leavesBuffer(entry: Entry, how: string) {
    if (entry.run || entry.droppedAt) this.broke('exactly once', entry.item, `is ${how} again`);
    this.accepted(entry);
  }

  /** @param isPrompt - It is happening now. A report tells of it only later. */
  handedBack(items: Abandoned<Item>[], isPrompt: boolean) {
    let previous: Entry | undefined;
    for (const abandoned of items) {
      const { item, state } = abandoned;
      const entry = this.entryOf(item);
      this.world.note(this.name, `hands back as ${state}`, item);
      if (entry.handedBack || entry.droppedAt) this.broke('exactly once', item, 'came back twice');
      if (entry.cancelled === 'surely') this.broke('cancel', item, 'came back');
      if (this.world.isCalm && state !== 'failed') {
        this.broke('needless stop', item, 'came back, though nothing stopped');
      }
      // A broadcast may yet have to tell which place an item took over.
      const mayHaveMoved = this.bound.isBranch && this.plan.latestBy;
      if (isPrompt && previous && !mayHaveMoved && isAhead(entry, previous)) {
        this.broke('order', item, 'came back after a younger item');
      }
      this.accepted(entry);
      entry.handedBack = abandoned;
      const why = misfit(entry, isPrompt ? this.world.clock.turn : undefined);
      if (why) this.broke('state', item, `came back as ${state}, but ${why}`);
      previous = entry;
    }
  }

  atRest() {
    for (const entry of this.entries) {
      if (!entry.lane.isAnswered && !entry.refused) this.accepted(entry);
    }
    this.bound.check();
    const { latestBy } = this.plan;
    if (!latestBy) return;
    const keys = new Set<number>();
    for (const { item } of this.queued) {
      if (keys.has(item[latestBy])) this.broke('latest', item, 'waits beside one of the same key');
      keys.add(item[latestBy]);
    }
  }

  atEnd() {
    for (const entry of this.entries) {
      const { item, run, handedBack } = entry;
      if (!fateOf(entry)) this.broke('exactly once', item, 'was neither finished nor handed back');
      if (handedBack && (handedBack.state === 'queued') === !!run) {
        const saw = run ? 'it was started' : 'it never started';
        this.broke('state', item, `came back as ${handedBack.state}, but ${saw}`);
      }
      for (const other of this.entries) {
        if (overtook(this, entry, other)) this.broke('order', item, `overtook #${other.item.id}`);
      }
    }
  }

  broke(rule: string, item: Item, what: string) {
    this.world.broke(rule, `#${item?.id} in ${this.name} ${what}`);
  }

  /** Whether a source's item found the stage closed, and so was refused whatever `overflow` says. */
  private cameTooLate(entry: Entry) {
    // A full stage first starts what it can to make room, and that work may close or end it.
    const madeRoom = this.plan.overflow === 'drop-oldest' && entry === this.entries.at(-1);
    if (!this.isQueue) return madeRoom && this.workers[0]!.hasEnded;
    // A closing queue cuts its feeds off one by one, and the end of one may have the next send.
    const isLate = madeRoom ? this.closedAt < Infinity : entry.sentAt > this.closedAt;
    return isLate && !entry.lane.isAnswered;
  }

  /** Books a drop as a replacement, if a newer item can have caused it. */
  private replaced(old: Entry) {
    const { latestBy, overflow, maxBytes = Infinity } = this.plan;
    if (!latestBy) return false;
    // A broadcast holds `onDrop` back, and another branch's may have stopped this one meanwhile.
    const wasThere = (entry: Entry) =>
      this.bound.isBranch
        ? !hasLeft(entry) || entry.handedBack?.state === 'queued'
        : !hasLeft(entry) && !entry.cancelled;
    const rivals = this.entries.filter(
      (entry) => entry !== old && entry.item[latestBy] === old.item[latestBy] && wasThere(entry),
    );
    const mayBeNewer = ({ sentAt, lane }: Entry) => sentAt > old.sentAt || lane.isAnswered;
    const heirs = rivals.filter((entry) => !precedes(entry, old) && mayBeNewer(entry));
    if (heirs.length === 0) {
      // A larger item replaces another only while the rest are below `maxBytes`.
      const fitsInstead = (rival: Entry) =>
        old.item.bytes <= rival.item.bytes ||
        bytesOf(this.bound.mayTakePlaces) - old.item.bytes - rival.item.bytes < maxBytes;
      const isRefused = rivals.some(fitsInstead) && !this.hasSenders && this.world.isCalm;
      if (isRefused) this.broke('latest', old.item, 'was dropped in favour of an older item');
      return false;
    }
    const isSure = heirs.length === 1 && !this.hasSenders && overflow !== 'drop-oldest';
    for (const heir of heirs) heir.inherits = isSure ? (old.inherits ?? old) : 'perhaps';
    this.world.note(this.name, 'replaces', old.item);
    this.leavesBuffer(old, 'replaced');
    old.droppedAt = this.world.moment();
    return (old.leftOutOfTurn = true);
  }
}

const hasLeft = (entry: Entry) =>
  !!(entry.run || entry.droppedAt || entry.handedBack || entry.refused);
