/*
 * Serves a buffer's groups in turn, and holds each to `groupConcurrency`.
 *
 * Invariants:
 * - A group exists exactly while an item of it waits, runs or has a waiting sender.
 * - It is in the ring exactly while one of its items could start, so a turn takes constant time.
 * - A group with nothing in the buffer has its turn all the same, straight from its waiting sender.
 *   So a group that fills the buffer keeps no other out.
 * - Such items may in turn be parked. So while the bound is exceeded, only a group that has no item
 *   gets one in that way, and no more than `capacity` groups do.
 */
import type { Buffer, Ranking } from '../engine/buffer.js';
import type { Consumer } from '../engine/consumer.js';
import { batchOf, type Entry } from '../engine/entry.js';
import type { Picker } from '../engine/consumer-hooks.js';
import type { Ledger } from '../engine/ledger.js';
import type { SlotView } from '../engine/call-interfaces.js';
import { List, type ListNode } from '../support/list.js';
import { EntryList, EntryLists } from './entry-lists.js';

/** A sender who waits for room. */
export interface WaitingSender {
  /** Whether its item could start, were it accepted now. */
  mayStart(): boolean;
  /** Calls `senderLeft`, and adds the entry to the buffer. */
  accept(): void;
}

/** It lists its entries in the buffer, but for those that were set aside. */
class Group<T> extends EntryList<T> implements ListNode<Group<T>> {
  previous: Group<T> | undefined = undefined;
  next: Group<T> | undefined = undefined;
  senders: EntryList<T> | undefined = undefined;
  queued = 0;
  /** The items, or batches, that have started. One that waits for its next attempt counts. */
  running = 0;
  /** Its first sender's item cannot start, until something of this group changes. */
  isSenderBlocked = false;

  constructor(
    public key: unknown,
    /** Orders the entries, if not by their arrival. */
    readonly ranking: Ranking<T> | undefined,
  ) {
    super();
  }

  /** What starts in its turn. */
  get head(): Entry<T> | undefined {
    const own = this.ranking ? this.ranking.first : this.first?.entry;
    return own ?? (this.isSenderBlocked ? undefined : this.senders?.first?.entry);
  }
}

export function groupsOf<T>({ buffer }: { buffer: Buffer<T> }): Groups<T> | undefined {
  return buffer.ranking instanceof Groups ? buffer.ranking : undefined;
}

export class Groups<T> implements Ranking<T> {
  private readonly groups = new Map<unknown, Group<T>>();
  private readonly ring = new List<Group<T>>();
  /** The group that had the last turn. One that comes later goes before it. */
  private served: Group<T> | undefined = undefined;
  /** The group that ended last, to use again. Among many small groups, one ends for each item. */
  private spare: Group<T> | undefined = undefined;
  private readonly lists = new EntryLists<T, EntryList<T>>();
  private readonly senders = new Map<Entry<T>, WaitingSender>();
  /**
   * The groups that got an item in while the bound was exceeded. By key, since a group may end and
   * begin again between that item's leaving the buffer and its start.
   */
  private readonly overdrawn = new Set<unknown>();
  private readonly slots = new Map<SlotView<T>, Group<T>[]>();
  /** Each consumer's `groupConcurrency`. The lowest holds for all. */
  private readonly limits = new Map<object, number>();
  private limit = Infinity;

  constructor(
    private readonly makeRanking: (() => Ranking<T>) | undefined,
    private readonly ledgerOf: () => Ledger<T>,
  ) {}

  get first(): Entry<T> | undefined {
    for (let entry; (entry = this.ring.first?.head); this.setAside(entry)) {
      if (entry.isQueued || this.mayAccept(entry)) return entry;
    }
    return undefined;
  }

  /** Whether an item waits because its group is at its limit. */
  get isLimiting(): boolean {
    const isWaiting = (group: Group<T>): boolean => group.running >= this.limit && !!group.head;
    return [...this.slots.values()].some((groups) => groups.some(isWaiting));
  }

  added(entry: Entry<T>): void {
    const group = this.groupOf(entry);
    group.queued++;
    group.ranking?.added(entry);
    this.lists.add(group, entry);
    this.review(group);
  }

  removing(entry: Entry<T>): void {
    const group = this.groupOf(entry);
    if (group === this.ring.first && entry === group.head) {
      this.ring.remove(group);
      this.ring.push((this.served = group));
    }
    group.queued--;
    group.ranking?.removing(entry);
    this.lists.remove(entry);
    this.review(group);
  }

  replacing(old: Entry<T>, entry: Entry<T>): void {
    const group = this.groupOf(old);
    if (group === this.groupOf(entry)) {
      group.ranking?.replacing(old, entry);
      // If the old one was set aside, so is the new one, until its key restores it.
      if (this.lists.listOf(old)) this.lists.swap(old, entry);
      return;
    }
    this.added(entry);
    this.removing(old);
  }

  accept(entry: Entry<T>): void {
    if (this.ledgerOf().room < 0) this.overdrawn.add(entry.label?.group);
    this.senders.get(entry)?.accept();
  }

  hasSender({ label }: Entry<T>): boolean {
    return this.groups.get(label?.group)?.senders?.first !== undefined;
  }

  senderCame(entry: Entry<T>, sender: WaitingSender): void {
    const group = this.groupOf(entry);
    this.senders.set(entry, sender);
    this.lists.add((group.senders ??= new EntryList()), entry);
    this.review(group);
  }

  /** @param isAccepted - The entry is about to be added, so the group keeps its place. */
  senderLeft(entry: Entry<T>, isAccepted: boolean): void {
    const group = this.groupOf(entry);
    this.senders.delete(entry);
    this.lists.remove(entry);
    group.isSenderBlocked = false;
    if (!isAccepted) this.review(group);
  }

  /** Passes over an entry that waits for its key, until `restore`. */
  setAside(entry: Entry<T>): void {
    const group = this.groupOf(entry);
    if (entry.isQueued) this.lists.remove(entry);
    else group.isSenderBlocked = true;
    this.review(group);
  }

  restore(entry: Entry<T>): void {
    if (this.lists.listOf(entry)) return;
    const group = this.groupOf(entry);
    this.lists.addFirst(group, entry);
    this.review(group);
  }

  /** `restore` for the entry of a sender, who may have left since. */
  restoreSender({ label }: Entry<T>): void {
    const group = this.groups.get(label?.group);
    if (!group) return;
    group.isSenderBlocked = false;
    this.review(group);
  }

  /** Has a consumer's picker count what runs of each group. */
  counting(
    consumer: Consumer<T>,
    limit: number | undefined,
    own: Picker<T> | undefined,
  ): Picker<T> {
    if (limit !== undefined) {
      this.changeLimits(() => this.limits.set(consumer, limit));
      consumer.onStop(() => this.changeLimits(() => this.limits.delete(consumer)));
    }
    return {
      pick: () => (own ? own.pick() : consumer.takeNext()),
      handlerFor: (slot, handler) => {
        const groups = batchOf(slot.entries).map((entry) => this.groupOf(entry));
        this.slots.set(slot, groups.length > 1 ? [...new Set(groups)] : groups);
        this.count(slot, 1);
        return own?.handlerFor?.(slot, handler) ?? handler;
      },
      release: (slot) => {
        this.count(slot, -1);
        this.slots.delete(slot);
        own?.release?.(slot);
      },
      flush: () => own?.flush?.(),
      exhausted: () => own?.exhausted?.(),
    };
  }

  private mayAccept(entry: Entry<T>): boolean {
    const { room, capacity } = this.ledgerOf();
    const { queued, running } = this.groupOf(entry);
    const hasPlace = room >= 0 || (queued + running === 0 && this.overdrawn.size < capacity);
    return hasPlace && this.senders.get(entry)?.mayStart() === true;
  }

  private count(slot: SlotView<T>, change: 1 | -1): void {
    for (const group of this.slots.get(slot) ?? []) {
      group.running += change;
      group.isSenderBlocked = false;
      if (group.running === 0) this.overdrawn.delete(group.key);
      this.review(group);
    }
  }

  private changeLimits(change: () => void): void {
    change();
    this.limit = Math.min(...this.limits.values());
    for (const groups of this.slots.values()) for (const group of groups) this.review(group);
  }

  private groupOf({ label }: Entry<T>): Group<T> {
    const key = label?.group;
    const known = this.groups.get(key);
    if (known) return known;
    const group = this.spare ?? new Group(key, this.makeRanking?.());
    this.spare = undefined;
    group.key = key;
    this.groups.set(key, group);
    return group;
  }

  private review(group: Group<T>): void {
    const { ring, served } = this;
    const isReady = group.running < this.limit && group.head !== undefined;
    if (!isReady && ring.has(group)) ring.remove(group);
    if (isReady && !ring.has(group)) {
      ring.insertAfter(served && served === ring.last ? served.previous : ring.last, group);
    }
    if (group.queued + group.running > 0 || group.senders?.first) return;
    this.groups.delete(group.key);
    group.key = undefined;
    this.spare = group;
    if (group === served) this.served = undefined;
  }
}
