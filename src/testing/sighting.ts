/**
 * Beside what probes see: `failed` is an item that a stage gave up with its error, and `late` one
 * that succeeded after the abort, when its result could reach no probe. A `result` passed
 * `finished()` with no id function, so it may not be an item; `resolve` makes it `finished`.
 * `dropped` is an item that was replaced or cancelled. A `copy` went to one more branch of a broadcast,
 * which owes it too; `resolve` makes it `entered`.
 */
export type Fate =
  'entered' | 'finished' | 'handed back' | 'failed' | 'late' | 'dropped' | 'result' | 'copy';

export interface Sighting {
  frame: number;
  fate: Fate;
  id: unknown;
}
