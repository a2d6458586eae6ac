import type { Entry } from './ledger.js';
import type { Stage } from './stage.js';

export function drop<T>(stage: Stage<T>, item: T): void {
  const outer = stage.enter();
  try {
    stage.options.onDrop?.(item);
  } catch (error) {
    stage.report('onDrop', error);
  }
  stage.leave(outer);
}

/** Accepts an entry from a sender that cannot wait, if there is room or `overflow` makes some. */
export function push<T>(stage: Stage<T>, entry: Entry<T>): boolean {
  if (stage.isFull) stage.handOff();
  if (stage.isFull || stage.closed) return displace(stage, entry);
  stage.accept(entry);
  stage.handOff();
  return true;
}

/** `push` for a sender that can take a no, and so has no claim on a time slice that is spent. */
export function offer<T>(stage: Stage<T>, entry: Entry<T>): boolean {
  if (stage.isFull && stage.pacer.mayOverrun(stage.ledger.counts.running)) stage.handOff();
  if (stage.isFull || stage.closed) return displace(stage, entry);
  stage.accept(entry);
  stage.run();
  return true;
}

function displace<T>(stage: Stage<T>, entry: Entry<T>): boolean {
  if (stage.closed || stage.options.overflow !== 'drop-oldest') return false;
  // Permits may hold every place, and they cannot be dropped.
  if (stage.ledger.reserved >= stage.options.capacity) return false;
  const outer = stage.enter();
  const dropped = [];
  for (let oldest; stage.isFull && (oldest = stage.backlog.take());) {
    stage.ledger.settle(oldest, 'dropped');
    dropped.push(oldest.item);
  }
  stage.accept(entry);
  for (const item of dropped) drop(stage, item);
  stage.leave(outer);
  return true;
}
