/* How much a stage may hold, and when it must have room. */
import { precedes } from './order.js';
import type { Entry, Lane, StageBook } from './stage-book.js';

export const bytesOf = (entries: Entry[]) => entries.reduce((sum, { item }) => sum + item.bytes, 0);

export class Bound {
  openPermits = 0;
  hadPermits = false;
  /** A broadcast that has had a paced source stays one to its branches. */
  isBranch = false;
  private pacedSources = 0;
  /** The moment at which the last paced source ended. */
  private pacedUntil = 0;

  constructor(private readonly book: StageBook) {}

  /** A `pull` or a stage is subscribed before this one or, with -1, has ended. */
  pace(change: 1 | -1) {
    this.pacedSources += change;
    if (change < 0) this.pacedUntil = this.book.world.moment();
  }

  /** What is pushed beside a paced source, or beside the backlog that one left, has a second bound. */
  allowsSecond({ isPaced, isAnswered }: Lane) {
    const { plan } = this.book;
    if (isPaced || (isAnswered && plan.overflow !== 'drop-oldest')) return false;
    if (this.pacedSources > 0 || (this.isBranch && this.pacedUntil > 0)) return true;
    // A `put` that has yet to hear its answer may be part of that backlog.
    return this.book.unstarted.some(
      (entry) => entry.sentAt < this.pacedUntil || (entry.hasSecondBound && plan.overflow),
    );
  }

  /** Items that wait for a retry without a worker take places too. */
  get mayTakePlaces() {
    const { workers, mayBeQueued } = this.book;
    for (const { runs } of workers) {
      for (const run of runs) if (run.mayBeParked) mayBeQueued.push(...run.entries);
    }
    return mayBeQueued;
  }

  /** Whether the buffer is surely at its bound. */
  get isFull() {
    const { queued, plan } = this.book;
    const hasPlace = queued.length + this.openPermits < plan.capacity;
    return !hasPlace || bytesOf(queued) >= (plan.maxBytes ?? Infinity);
  }

  /** Whether the buffer is surely below so many times its bound. */
  hasRoom(times = 1, besides?: Entry) {
    const { plan } = this.book;
    const waiting = this.mayTakePlaces.filter((entry) => entry !== besides);
    const hasPlace = waiting.length + this.openPermits < plan.capacity * times;
    return hasPlace && bytesOf(waiting) < (plan.maxBytes ?? Infinity) * times;
  }

  /** A source's item was refused. */
  overflowed(entry: Entry) {
    const { book } = this;
    // The refusal stops the source first, whose teardown may make the room that was missing.
    if (book.world.teardownActedAt > entry.sentAt) return;
    if (!book.world.isCalm || !this.hasRoom(this.pacedSources > 0 ? 2 : 1, entry)) return;
    if (!book.hasSenders && !this.hadPermits)
      book.broke('overflow', entry.item, 'was refused, though there was room');
  }

  check() {
    const { world, name, plan, workers, entries } = this.book;
    const queued = this.book.queued.filter(({ item }) => !world.unpaced.has(item));
    const { capacity, maxBytes = Infinity } = plan;
    const isShared = entries.some((entry) => entry.hasSecondBound);
    const most = capacity * (isShared ? 2 : 1);
    const places = queued.length + this.openPermits;
    if (places > most) world.broke('capacity', `${name} has ${places} places taken`);

    const held = workers.flatMap(({ runs }) => runs.filter((run) => run.holdsKey));
    const started = held.flatMap((run) => run.entries).filter((entry) => !entry.cancelled).length;
    const hands = workers.reduce((sum, worker) => sum + worker.mostAtWork, 0);
    if (places + started > most + hands) {
      world.broke('capacity', `${name} holds ${places + started} items`);
    }

    // Each item needed room behind those that came before it. A permit or a replacement needs none.
    if (this.hadPermits) return;
    for (const entry of queued) {
      if (entry.inherits) continue;
      const times = entry.hasSecondBound ? 2 : 1;
      const ahead = queued.filter((other) => precedes(other, entry));
      if (ahead.length < capacity * times && bytesOf(ahead) < maxBytes * times) continue;
      const load = `${ahead.length} items of ${bytesOf(ahead)} bytes`;
      this.book.broke('capacity', entry.item, `was accepted behind ${load}`);
    }
  }
}
