/* Whose turn it was. Each rule answers only when the program can be sure. */
import type { Entry, StageBook } from './stage-book.js';

/** Whether `first` was surely accepted before `second`. */
export function precedes(first: Entry, second: Entry) {
  // An item that replaces another needs no room, so it passes the senders who wait for some.
  const keepsOrder = first.lane === second.lane && !(second.inherits && second.lane.isAnswered);
  return (keepsOrder ? first.sentAt : first.acceptedBy) < second.sentAt;
}

/** The same for places in the buffer, where an item stands in for the one that it replaced. */
export function isAhead(first: Entry, second: Entry) {
  if (second.inherits === 'perhaps') return false;
  const own = first.inherits === 'perhaps' ? first : (first.inherits ?? first);
  return precedes(own, second.inherits ?? second);
}

/** Whether `entry` left the buffer while `other`, whose turn it was, was surely still there. */
export function overtook({ plan, workers }: StageBook, entry: Entry, other: Entry) {
  const { run, item } = entry;
  const waitedUntil = other.run?.startedFrom ?? (other.handedBack ? Infinity : 0);
  if (run && run === other.run) {
    const isBehind = run.entries.indexOf(other) > run.entries.indexOf(entry);
    return isBehind && !plan.prioritized && isAhead(other, entry);
  }
  if (waitedUntil <= (run?.startedBy ?? entry.droppedAt ?? Infinity)) return false;
  if (!run && (!other.run || entry.leftOutOfTurn)) return false;
  if (plan.prioritized && other.item.priority !== item.priority) {
    return !!run && other.item.priority > item.priority && other.acceptedBy < run.startedFrom;
  }
  // An item that took over a place may have come only after `entry` had left.
  if (other.inherits && !precedes(other, entry)) {
    if (plan.prioritized || other.acceptedBy > (run?.startedFrom ?? 0)) return false;
  }
  if (plan.prioritized) {
    // `other` lost its inherited place if its priority differs from that of the item it replaced.
    const first = typeof entry.inherits === 'object' ? entry.inherits : entry;
    return precedes(other, first) && isAhead(other, entry);
  }
  if (!workers.some((worker) => worker.plan.keyed)) return isAhead(other, entry);
  const sharesKey = run?.worker.plan.keyed && other.item.key === item.key;
  return !!sharesKey && precedes(other, entry) && isAhead(other, entry);
}
