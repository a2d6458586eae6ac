import { noCounts, type Counts } from '../engine/ledger.js';
import type { Problem, StageReport } from './report.js';

/** How many of the stages and tasks that ended badly before the shutdown stay in the report. */
const KEPT = 100;

export function addCounts(totals: Counts, counts: Counts): void {
  for (const key of Object.keys(totals) as (keyof Counts)[]) totals[key] += counts[key];
}

/** What has ended in a scope. Until the shutdown begins, its size is bounded. */
export class Tally {
  readonly totals = noCounts();
  isClean = true;
  /** From the request on, every stage is kept. */
  private keepsAll = false;
  private readonly records: (StageReport | Problem)[] = [];

  get stages(): StageReport[] {
    return this.records.filter((record) => 'accepted' in record);
  }

  get problems(): Problem[] {
    return this.records.filter((record) => 'kind' in record);
  }

  beginStop(): void {
    this.keepsAll = true;
  }

  endStop(): void {
    this.keepsAll = false;
  }

  addStage(stage: StageReport, handedBack: boolean, leftSomething: boolean): void {
    addCounts(this.totals, stage);
    if (handedBack) this.isClean = false;
    if (leftSomething || this.keepsAll) this.keep(stage);
  }

  addProblem(problem: Problem): void {
    if (problem.kind !== 'source' || problem.state !== 'open') this.isClean = false;
    this.keep(problem);
  }

  private keep(record: StageReport | Problem): void {
    if (this.records.push(record) > KEPT && !this.keepsAll) this.records.shift();
  }
}
