/* How an item gets in at the cost of one that waits. */
import { ask } from '../support/user-code.js';
import type { Buffer, BufferIndex } from './buffer.js';
import type { Entry } from './entry.js';
import type { StagePlan } from './interfaces.js';
import type { Ledger } from './ledger.js';

/** An index that knows which waiting entry a new one replaces. */
export interface Replacer<T> extends BufferIndex<T> {
  rivalOf(entry: Entry<T>): Entry<T> | undefined;
}

interface OverflowOwner<T> {
  readonly plan: StagePlan<T>;
  readonly ledger: Ledger<T>;
  readonly buffer: Buffer<T>;
  accept(entry: Entry<T>): void;
  inside(work: () => void): void;
  report(callback: string, error: unknown): void;
}

let isHoldingDrops = false;
const heldDrops: (() => void)[] = [];

/** Calls no `onDrop` before `work` is over, since one may stop what `work` has yet to send to. */
export function holdingDrops(work: () => void): void {
  if (isHoldingDrops) return work();
  isHoldingDrops = true;
  try {
    work();
  } finally {
    isHoldingDrops = false;
    for (let tell; (tell = heldDrops.shift());) tell();
  }
}

export function tellDropped<T>(stage: OverflowOwner<T>, item: T): void {
  if (isHoldingDrops) heldDrops.push(() => tellDropped(stage, item));
  else stage.inside(() => ask(stage, 'onDrop', () => stage.plan.onDrop?.(item)));
}

export function replace<T>(stage: OverflowOwner<T>, old: Entry<T>, entry: Entry<T>): void {
  stage.inside(() => {
    stage.buffer.replace(old, entry);
    stage.ledger.settle(old, 'dropped');
    tellDropped(stage, old.item);
  });
}

/** Makes room in a full buffer, if `overflow` says so. Permits may hold every place, and cannot go. */
export function displace<T>(stage: OverflowOwner<T>, entry: Entry<T>): boolean {
  const { plan, ledger, buffer } = stage;
  if (plan.overflow !== 'drop-oldest' || !buffer.oldest) return false;
  if (ledger.reserved >= ledger.capacity) return false;
  stage.inside(() => {
    const dropped = [];
    do {
      const oldest = buffer.takeOldest() as Entry<T>;
      ledger.settle(oldest, 'dropped');
      dropped.push(oldest.item);
    } while (ledger.isHeavy(1) && buffer.oldest);
    stage.accept(entry);
    for (const item of dropped) tellDropped(stage, item);
  });
  return true;
}
