import { printable } from '../support/printable.js';
import type { Moment } from './moment.js';
import type { Run } from './run.js';

/**
 * Compares a sweep's stopped runs with the unstopped one, to find mistakes that break no rule since
 * every item is accounted for. A sound pipeline can look the same, so these are only warnings.
 */
export class Suspicions {
  /** Whether a stop ever kept an item from entering. */
  private hasGate = false;
  /** Whether the engine has named an open source itself, which it does more exactly. */
  private isSourceNamed = false;
  private fedLate: string[] = [];
  private isClosedEarly = false;

  constructor(private readonly unstopped: Run) {}

  /** Looks at an unforced run, and warns at once of what that run alone shows. */
  examine({ clues, sightings, report }: Run, { atMs, step }: Moment): void {
    const usual = this.unstopped.clues;
    // That run is stopped before it is subscribed, so nothing enters, gate or no gate.
    const isFirst = atMs === 0 && step === 0;
    this.hasGate ||= !isFirst && sightings.piped < this.unstopped.sightings.piped;
    this.isSourceNamed ||= report?.warnings?.some(({ code }) => code === 'UNGATED_SOURCE') ?? false;
    if (this.fedLate.length === 0) this.fedLate = clues.fedLate;

    const failure = clues.failedInDrain.find(
      ({ place, error }) => usual.completed.has(place) && !usual.errors.has(error),
    );
    if (!failure || this.isClosedEarly) return;
    this.isClosedEarly = true;
    warn(
      'CLOSED_EARLY',
      `An item of "${failure.stage}" fails only when the shutdown is requested, with ` +
        `${failure.error}. Is something that it needs, such as a database, closed before the ` +
        'drain is over? Close it with shutdown.defer.',
    );
  }

  /** Warns of what only all the runs together show. */
  conclude(): void {
    if (this.hasGate || this.isSourceNamed || this.fedLate.length === 0) return;
    const names = [...new Set(this.fedLate)].map((name) => `"${name}"`).join(', ');
    warn(
      'UNGATED_SOURCE',
      `The source of ${names} gave all its items, however early the shutdown was requested, so a ` +
        'longer one would miss the deadline. Put takeUntil(shutdown.requested$) directly after it.',
    );
  }
}

function warn(code: string, message: string): void {
  console.warn(`rx-drain ${code}: ${printable(message)}`);
}
