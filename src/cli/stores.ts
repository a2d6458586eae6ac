import type { StageSnapshot } from '../shutdown/snapshot.js';
import { duration } from './duration.js';

/** Past this, a count is shown with its age. */
const FRESH_MS = 5_000;

/** A line for each durable queue. Its consumers all see one store, so their counts do not add up. */
export function describeStores(stages: StageSnapshot[]): string[] {
  const byName = new Map(stages.flatMap(({ name, stored }) => (stored ? [[name, stored]] : [])));
  const outages = stages.flatMap(({ name, storeError }) =>
    storeError ? `${name}: waiting for its store (${storeError})` : [],
  );
  const counts = [...byName].map(([name, stored]) => {
    const states = (['ready', 'delayed', 'claimed', 'dead'] as const).filter(
      (state) => typeof stored[state] === 'number',
    );
    const age = stored.ageMs > FRESH_MS ? ` (${duration(stored.ageMs)} ago)` : '';
    return `${name}: ${states.map((state) => `${stored[state]} ${state}`).join(', ')}${age}`;
  });
  return [...counts, ...new Set(outages)];
}
