import type { Sighting } from './sighting.js';

/**
 * Gives ids to results that name no item, such as the `undefined` of a handler that only saves. Each
 * finishes the oldest item that nothing else accounts for, or else one that came back after giving
 * its result. A result that is left over keeps its own value.
 */
export function countResults(sightings: Sighting[]): Sighting[] {
  const owed = new Map<unknown, number>();
  const finished = new Set<unknown>();
  const owe = (id: unknown, count: number): unknown => owed.set(id, (owed.get(id) ?? 0) + count);
  for (const { id, fate } of sightings) {
    if (fate !== 'result') owe(id, fate === 'entered' ? 1 : -1);
    if (fate === 'finished') finished.add(id);
  }
  const open: unknown[] = [];
  return sightings.map((seen) => {
    if (seen.fate === 'entered' && !finished.has(seen.id)) open.push(seen.id);
    if (seen.fate !== 'result') return seen;
    const oldest = open.findIndex((id) => (owed.get(id) as number) > 0);
    const id = open.length > 0 ? open.splice(Math.max(oldest, 0), 1)[0] : seen.id;
    owe(id, -1);
    return { frame: seen.frame, fate: 'finished', id };
  });
}
