/* Holds the library's counts against the books. */
import type { Counts } from 'rx-drain';
import { fateOf } from './fates.js';
import type { StageBook } from './stage-book.js';
import type { World } from './world.js';

/** A stage's report holds its items and errors too. */
const show = (counts: Counts) =>
  JSON.stringify(Object.fromEntries(Object.entries(counts).filter(([, n]) => Number.isFinite(n))));

export function checkEquation(world: World, counts: Counts, where: string) {
  const { accepted, completed, failed, dropped, abandoned, queued, running } = counts;
  const parts = [completed, failed, dropped, abandoned, queued, running];
  if (parts.some((part) => part < 0) || parts.reduce((sum, part) => sum + part) !== accepted) {
    world.broke('counts', `${where} does not add up: ${show(counts)}`);
  }
}

/** For stages that have ended. A report is written at that moment, and has no later refusal. */
export function checkCounts(
  world: World,
  counts: Counts,
  books: StageBook[],
  where: string,
  isReport = false,
) {
  const own = { completed: 0, failed: 0, abandoned: 0, dropped: 0, refused: 0 };
  let uncounted = 0;
  // A cancellation that raced the item's own end may have won.
  const raced = { completed: 0, failed: 0 };
  for (const entry of books.flatMap((book) => book.entries)) {
    const fate = fateOf(entry) ?? 'completed';
    const isRaced = entry.cancelled && !entry.handedBack && !entry.letter;
    own[fate]++;
    if (isRaced && (fate === 'completed' || fate === 'failed')) raced[fate]++;
    if (isReport && entry.refused === 'perhaps after the end') uncounted++;
  }
  for (const fate of ['completed', 'failed'] as const) {
    const won = Math.max(0, Math.min(raced[fate], own[fate] - counts[fate]));
    own[fate] -= won;
    own.dropped += won;
  }
  checkEquation(world, counts, where);
  // Under 'drop-oldest', `onDrop` does not tell a source's refused item from one pushed out.
  // Nor does a cancelled `submit` tell whether it still waited for room.
  const missing = own.dropped + own.refused - counts.dropped - counts.refused;
  const agrees =
    counts.queued + counts.running === 0 &&
    counts.completed === own.completed &&
    counts.failed === own.failed &&
    counts.abandoned === own.abandoned &&
    counts.dropped <= own.dropped &&
    missing >= 0 &&
    missing <= uncounted;
  if (agrees) return;
  world.broke('counts', `${where}: ${show(counts)}; the books: ${JSON.stringify(own)}`);
}
