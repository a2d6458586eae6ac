import { setTimeout as sleep } from 'node:timers/promises';
import { boundedBatchMap, boundedMergeMap, broadcast } from 'rx-drain';
import { seeded } from './seeded';

const BRANCHES = ['left', 'right'];
const PARTS = [0, 1, 2];
const FAILURE_RATE = 0.05;

/** The rows that `writeInParts` makes of one item. */
export const rowsOf = (id) =>
  PARTS.flatMap((part) => BRANCHES.map((branch) => `${id}/${part}/${branch}`));

/**
 * Splits each item, sends every part through two branches that finish out of order, and gives `write`
 * batches of `{ row, key, place }`. Seeded writes fail halfway.
 */
export function writeInParts(queue, { seed, requeue, write, onFailure }) {
  const random = seeded(seed);
  const split = (item) => PARTS.map((part) => ({ ...item, part }));
  const branchOf = (branch) => {
    const toRow = ({ id, part, key, place }) =>
      sleep(random() * 10, { row: `${id}/${part}/${branch}`, key, place });
    return boundedMergeMap(toRow, { concurrency: 16 });
  };
  const save = async (rows) => {
    if (random() >= FAILURE_RATE) return void (await write(rows));
    await write(rows.slice(0, rows.length >> 1));
    await onFailure();
    throw new Error('The write failed.');
  };
  const retry = { attempts: 100, delayMs: 5, maxDelayMs: 20, requeue };
  return queue
    .consume(split, { concurrency: 4, retry })
    .pipe(
      broadcast(...BRANCHES.map(branchOf)),
      boundedBatchMap(save, { size: 20, lingerMs: 20, concurrency: 2 }),
    );
}
