/**
 * Beside what probes see: `failed` is an item that a stage gave up with its error, and `late` one
 * that succeeded after the abort, when its result could reach no probe. A `result` passed
 * `finished()` with no id function, so it may not be an item; `resolve` makes it `finished`.
 */
export type Fate = 'entered' | 'finished' | 'handed back' | 'failed' | 'late' | 'result';

export interface Sighting {
  frame: number;
  fate: Fate;
  id: unknown;
}
