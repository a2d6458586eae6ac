/** When one run of a sweep stops its pipeline. */
export interface Moment {
  /** The virtual time of the request. */
  atMs: number;
  /**
   * How many steps of that millisecond go first. A step is a timer, or probe calls with no `await`
   * between them. 0 is before them all, and the default is after them all.
   */
  step?: number;
  /** Forces the stop this long after the request. With 0, it is forced outright. */
  forceAfterMs?: number;
}

/** The moments before, within and after each millisecond, given how many steps each has. */
export function* momentsOf(steps: Map<number, number>): Generator<Moment> {
  for (const [atMs, count] of steps) {
    // No signal can come before the program's first, synchronous step is over.
    for (let step = atMs === 0 ? 1 : 0; step < count; step++) yield { atMs, step };
    yield { atMs };
  }
}

export function describeMoment({ atMs, step, forceAfterMs }: Moment): string {
  const place = step === undefined ? 'the end' : step === 0 ? 'the start' : `step ${step}`;
  const when = `${step ? 'after' : 'at'} ${place} of millisecond ${atMs}`;
  if (forceAfterMs === 0) return `forced ${when}`;
  return `requested ${when}${forceAfterMs ? `, and forced ${forceAfterMs} ms later` : ''}`;
}
