/*
 * What has ended in a scope, and the verdict on it.
 *
 * Invariants:
 * - Until the stop begins, its size is bounded. From then on, everything is kept.
 * - The verdict is read from the records, so a report that is not ok always holds its cause. Trouble
 *   whose record is not kept is counted by name.
 */
import { noItems } from '../engine/ack-source.js';
import { noCounts } from '../engine/ledger.js';
import type { ItemCounts } from '../engine/supervisor.js';
import { partsOf } from '../support/errors.js';
import { causesOf, isError } from '../support/printable.js';
import type { ItemReport, Problem, ShutdownReport, StageReport } from './report.js';
import { errorsOf, type Unlisted } from './trouble.js';
import { Warnings } from './warnings.js';

/** How many of the stages and tasks that ended badly before the shutdown stay in the report. */
const KEPT = 100;

type Ending = StageReport | Problem;
type ReportBody = Omit<ShutdownReport, 'outcome' | 'reason' | 'durationMs' | 'phases'>;

export function addCounts<K extends string>(
  totals: Record<K, number>,
  counts: Record<NoInfer<K>, number>,
): void {
  for (const key of Object.keys(totals) as K[]) totals[key] += counts[key];
}

export function addItems(byName: Map<string, ItemCounts>, name: string, items: ItemCounts): void {
  const key = byName.size < KEPT || byName.has(name) ? name : '(others)';
  const sum = { ...(byName.get(key) ?? noItems()) };
  addCounts(sum, items);
  byName.set(key, sum);
}

export function listItems(byName: Map<string, ItemCounts>): ItemReport[] {
  return [...byName].map(([name, items]) => ({ name, ...items }));
}

export class Tally {
  readonly totals = noCounts();
  readonly items = new Map<string, ItemCounts>();
  readonly warnings = new Warnings();
  /** `isOld` says that whatever trouble it holds was over when the stop began. */
  private readonly records: { ending: Ending; isOld: boolean }[] = [];
  private readonly unlisted = new Map<string, Unlisted>();
  /** Set during the stop: how many items each open stage had handed back as it began. */
  private atRequest: Map<object, number> | undefined;

  beginStop(troubled: () => Map<object, number>): void {
    this.atRequest ??= troubled();
  }

  /** @param key - The stage's key in the map of `beginStop`. */
  addStage(key: object, stage: StageReport, leftSomething: boolean, handedBack: number): void {
    const { atRequest } = this;
    addCounts(this.totals, stage);
    // A stage that has an error is on its way out, so its trouble is not over while it is open.
    if (atRequest) this.keep(stage, stage.errors.length === 0 && atRequest.get(key) === handedBack);
    else if (leftSomething) this.keep(stage, true);
    else this.count(stage);
  }

  addProblem(problem: Problem): void {
    this.keep(problem, !this.atRequest);
  }

  /** Ends the stop, which was requested for `reason`. */
  conclude(isDrained: boolean, reason: unknown): ReportBody {
    const all = this.records.map(({ ending }) => ending);
    const earlier = new Set<Ending>();
    for (const { ending, isOld } of this.records) {
      if (isOld && !mayHaveCaused(ending, reason)) earlier.add(ending);
    }
    const unlisted = [...this.unlisted.values()];
    const faults = all.filter(isFault);
    this.atRequest = undefined;
    return {
      ok: isDrained && faults.length + unlisted.length === 0,
      drainOk: isDrained && faults.every((ending) => earlier.has(ending)),
      totals: { ...this.totals },
      items: listItems(this.items),
      ...byType(all),
      ...this.warnings.field,
      earlier: { ...byType([...earlier]), unlisted },
    };
  }

  private keep(ending: Ending, isOld: boolean): void {
    if (this.records.push({ ending, isOld }) <= KEPT || this.atRequest) return;
    const oldest = this.records.shift();
    if (oldest) this.count(oldest.ending);
  }

  private count(ending: Ending): void {
    if (!isFault(ending)) return;
    const { kind, state, error } = isStage(ending)
      ? ({ kind: 'stage', state: 'handed-back', error: errorsOf(ending)[0] } as const)
      : ending;
    const keyOf = (name: string): string => `${kind} ${state} ${name}`;
    const hasRoom = this.unlisted.size < KEPT || this.unlisted.has(keyOf(ending.name));
    const name = hasRoom ? ending.name : '(others)';
    const count = (this.unlisted.get(keyOf(name))?.count ?? 0) + 1;
    this.unlisted.set(keyOf(name), { kind, name, state, count, error });
  }
}

function isStage(ending: Ending): ending is StageReport {
  return 'accepted' in ending;
}

function byType(endings: Ending[]): Pick<ShutdownReport, 'stages' | 'problems'> {
  return {
    stages: endings.filter(isStage),
    problems: endings.filter((ending): ending is Problem => !isStage(ending)),
  };
}

function isFault(ending: Ending): boolean {
  return isStage(ending) ? ending.handedBack : ending.kind !== 'source' || ending.state !== 'open';
}

function mayHaveCaused(ending: Ending, reason: unknown): boolean {
  const causes = causesOf(reason).flatMap((cause) => [cause, ...partsOf(cause).flatMap(causesOf)]);
  if (!isStage(ending)) return ending.state === 'failed' && causes.includes(ending.error);
  const errors = errorsOf(ending);
  // A queue keeps no error of an item that `onAbandon` took, so any error may be that one.
  if (errors.length === 0) return ending.failed > 0 && isError(reason);
  return errors.some((error) => causes.includes(error));
}
