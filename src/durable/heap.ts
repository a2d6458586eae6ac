import { getHeapStatistics } from 'node:v8';

/** A claimed body is in memory twice, as text and as an item, and its handler needs room too. */
const HEAP_SHARE = 1 / 10;

/** A consumer in Node claims no more while the bodies that it holds are this large. */
export function maxHeldBytes(): number {
  return getHeapStatistics().heap_size_limit * HEAP_SHARE;
}
