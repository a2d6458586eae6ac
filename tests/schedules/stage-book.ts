/*
 * The oracle's record of one stage or queue: what went in, and what came out other than through a
 * handler. It is written only from what the program sees, never from the library's counts.
 */
import type { Abandoned } from 'rx-drain';
import { fateOf, misfit } from './fates.js';
import type { Call, Run } from './run.js';
import type { BufferPlan } from './scenario.js';
import type { WorkerBook } from './worker-book.js';
import type { Auditor, Item, World } from './world.js';

/** A line of items that keep their order: one source, or all of a queue's waiting senders. */
export interface Lane {
  /** It waits for room, so it never overflows. */
  isPaced?: boolean;
  /** Its sender hears whether an item was accepted. Otherwise no news is good news. */
  isAnswered?: boolean;
}

/** The program cannot see the moment of acceptance, only that it is between two others. */
export interface Entry {
  item: Item;
  lane: Lane;
  sentAt: number;
  acceptedBy: number;
  refused?: 'while open' | 'perhaps after the end';
  droppedAt?: number;
  run?: Run;
  letter?: Call;
  handedBack?: Abandoned<Item>;
}

export class StageBook implements Auditor {
  readonly entries: Entry[] = [];
  readonly workers: WorkerBook[] = [];
  openPermits = 0;
  hadPermits = false;
  isPaused = false;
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
      (entry) => entry.acceptedBy < Infinity && !entry.run && !entry.droppedAt && !entry.handedBack,
    );
  }

  get hasRoom() {
    const { queued, plan } = this;
    const hasPlace = queued.length + this.openPermits < plan.capacity;
    return hasPlace && bytesOf(queued) < (plan.maxBytes ?? Infinity);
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
    const entry: Entry = { item, lane, sentAt: this.world.moment(), acceptedBy: Infinity };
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

  /** `onDrop` gets both the items that were refused and those that were pushed out. */
  dropped(item: Item) {
    const entry = this.entryOf(item);
    if (this.isTooLarge(item)) return this.refused(entry);
    if (this.plan.overflow !== 'drop-oldest') {
      if (entry.lane.isPaced) this.broke('demand', item, 'overflowed, though its source is paced');
      return this.refused(entry);
    }
    this.world.note(this.name, 'drops', item);
    if (this.entries.every(({ lane }) => lane.isPaced)) {
      this.broke('demand', item, 'was pushed out, though every source is paced');
    }
    this.leavesBuffer(entry, 'dropped');
    entry.droppedAt = this.world.moment();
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
      if (this.world.isCalm) this.broke('needless stop', item, 'came back, though nothing stopped');
      if (isPrompt && previous && precedes(entry, previous)) {
        this.broke('order', item, 'came back after a younger item');
      }
      this.accepted(entry);
      entry.handedBack = abandoned;
      const why = misfit(entry, isPrompt ? this.world.clock.turn : undefined);
      if (why) this.broke('state', item, `came back as ${state}, but ${why}`);
      previous = entry;
    }
  }

  /** @param undecided - How many items may be on their way in, and yet be refused. */
  checkBound(undecided: number) {
    // What is pushed beside a paced source has a second bound of its own.
    const feeds = this.world.scenario.chains.filter(({ intoQueue }) => intoQueue);
    const times = this.name === 'queue' && feeds.length > 1 ? 2 : 1;
    const capacity = this.plan.capacity * times;
    const maxBytes = (this.plan.maxBytes ?? Infinity) * times;
    const { queued, openPermits } = this;
    if (queued.length + openPermits > capacity + undecided) {
      this.world.broke('capacity', `${this.name} has ${queued.length + openPermits} places taken`);
    }
    const largest = Math.max(0, ...queued.map(({ item }) => item.bytes));
    if (!undecided && !this.hadPermits && bytesOf(queued) - largest >= maxBytes) {
      this.world.broke('capacity', `${this.name} holds ${bytesOf(queued)} bytes`);
    }
  }

  atRest() {
    for (const entry of this.entries) {
      if (!entry.lane.isAnswered && !entry.refused) this.accepted(entry);
    }
    this.checkBound(0);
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
        if (this.overtook(entry, other)) this.broke('order', item, `overtook #${other.item.id}`);
      }
    }
  }

  broke(rule: string, item: Item, what: string) {
    this.world.broke(rule, `#${item?.id} in ${this.name} ${what}`);
  }

  /** Whether `entry` left the buffer while `other`, whose turn it was, was surely still there. */
  private overtook(entry: Entry, other: Entry) {
    const { run, item } = entry;
    const waitedUntil = other.run?.startedFrom ?? (other.handedBack ? Infinity : 0);
    if (run && run === other.run) {
      const isBehind = run.entries.indexOf(other) > run.entries.indexOf(entry);
      return isBehind && !this.plan.prioritized && precedes(other, entry);
    }
    if (waitedUntil <= (run?.startedBy ?? entry.droppedAt ?? Infinity)) return false;
    if (!run && !other.run) return false;
    if (this.plan.prioritized && other.item.priority !== item.priority) {
      return !!run && other.item.priority > item.priority && other.acceptedBy < run.startedFrom;
    }
    const mayWaitForKey = this.workers.some(({ plan }) => plan.keyed);
    if (mayWaitForKey && !(run?.worker.plan.keyed && other.item.key === item.key)) return false;
    return precedes(other, entry);
  }
}

/** Whether `first` was surely accepted before `second`. */
export function precedes(first: Entry, second: Entry) {
  return (first.lane === second.lane ? first.sentAt : first.acceptedBy) < second.sentAt;
}

export const bytesOf = (entries: Entry[]) => entries.reduce((sum, { item }) => sum + item.bytes, 0);
