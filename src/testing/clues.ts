import type { StageView } from '../engine/faces.js';
import { summarize } from '../support/printable.js';
import type { Scope } from '../shutdown/scope.js';
import type { Sightings } from './probe.js';

/** What one run shows of mistakes that lose no item. It only records; `suspicions.ts` judges. */
export class Clues {
  /** The places of the completed items. A place is a stage's number and the item's in that stage. */
  readonly completed = new Set<string>();
  /** Every error of a failed item, as text. */
  readonly errors = new Set<string>();
  /** The items that failed between the request and the deadline. */
  readonly failedInDrain: { place: string; stage: string; error: string }[] = [];
  private readonly stages: StageView[] = [];
  /** How far the input had got when the `consumers` phase began, by which time every gate is shut. */
  private atGate: { piped: number; accepted: number[] } | undefined;

  constructor(
    scope: Scope,
    private readonly sightings: Sightings,
  ) {
    scope.watch({
      adopted: (stage, name) => this.watch(scope, stage, name),
      entered: (phase) => {
        if (phase !== 'consumers') return;
        const accepted = this.stages.map(({ counts }) => counts.accepted);
        this.atGate = { piped: sightings.piped, accepted };
      },
    });
  }

  /** The names of the stages, if new items still came to them all once every gate was shut. */
  get fedLate(): string[] {
    const { atGate, stages } = this;
    if (!atGate || this.sightings.piped === atGate.piped) return [];
    const used = stages.filter(({ counts }) => counts.accepted > 0);
    // If one got nothing new, the late items may be its results.
    const isFed = (stage: StageView): boolean =>
      stage.counts.accepted > (atGate.accepted[stages.indexOf(stage)] ?? 0);
    return used.every(isFed) ? used.map(({ name }) => name) : [];
  }

  private watch(scope: Scope, view: StageView, stage: string): void {
    const number = this.stages.push(view);
    view.watch({
      settled: ({ index }, outcome, why) => {
        const place = `${number}/${index}`;
        if (outcome === 'completed') this.completed.add(place);
        if (outcome !== 'failed' || scope.isRequest(why)) return;
        const error = summarize(why);
        this.errors.add(error);
        if (scope.sequence.state === 'draining') this.failedInDrain.push({ place, stage, error });
      },
    });
  }
}
