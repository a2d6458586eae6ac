import type { Observable } from 'rxjs';
import { check, checkChoice, checkOptional, checkType } from '../support/checks.js';
import type { Counts } from '../engine/ledger.js';
import type { ShutdownReport } from '../shutdown/report.js';
import type { Shutdown, ShutdownOptions } from '../shutdown/shutdown.js';
import { parse, type Mark } from './marbles.js';

/** Marbles in RxJS's syntax. Several rows are read as one, for events that a group would cover. */
export type Lane = string | string[];

/** What is expected to happen to the items of a stage. A lane that is left out is not checked. */
export interface StageLanes {
  accepted?: Lane;
  started?: Lane;
  completed?: Lane;
  failed?: Lane;
  dropped?: Lane;
  abandoned?: Lane;
}

/** One test of a shutdown: its time budget, what goes in, and what is expected. */
export interface ShutdownMarbles<T = string> extends ShutdownOptions, StageLanes {
  /** What `source$` emits. It is hot. */
  source?: Lane;
  /**
   * How `work` goes, for all items or for each by its letter. `'--|'` gives the item after 2 ms,
   * `'--#'` fails, `'-'` hangs, and `'-x-y|'` gives other results.
   */
  work?: string | Record<string, string>;
  /** `r` requests the shutdown, and `f` forces it. */
  stop?: Lane;
  /** What letters stand for, in every lane. Any other letter stands for itself. */
  values?: Record<string, T>;
  /** The lanes of each stage, by its name in the report, if there are several. */
  stages?: Record<string, StageLanes>;
  /** What the pipeline is expected to emit. */
  output?: Lane;
  /** Properties expected of its error. Needed unless that is a drain's error, or a marble's `#`. */
  error?: object;
  /** Properties expected of the report. Nested objects may be partial too. */
  report?: Partial<
    Omit<ShutdownReport, 'totals' | 'stages' | 'problems' | 'phases' | 'warnings'>
  > & {
    totals?: Partial<Counts>;
    stages?: object[];
    problems?: object[];
    phases?: object[];
    warnings?: object[];
  };
}

/** What a marble test builds its pipeline from. */
export interface MarbleContext<T = string> {
  shutdown: Shutdown;
  /** Follows the `source` lane. */
  source$: Observable<T>;
  /** A handler that follows the `work` lane. */
  work: <I>(item: I) => Observable<I>;
  /** Plays marbles to each subscriber, for further sources, handlers and hooks. */
  cold: (marbles: string) => Observable<T>;
}

export const STAGE_LANES = [
  'accepted',
  'started',
  'completed',
  'failed',
  'dropped',
  'abandoned',
] as const;

const OPTIONS = ['graceMs', 'cleanupMs', 'phaseLimitsMs', 'logger', 'values'];
const LANES = ['source', 'stop', 'output', ...STAGE_LANES] as const;
const EXPECTATIONS = ['output', 'error', 'report', 'stages', ...STAGE_LANES] as const;

export function marksOf(lane: Lane = []): Mark[] {
  return [lane]
    .flat()
    .flatMap(parse)
    .sort((a, b) => a.frame - b.frame);
}

/** A misspelt lane would go unchecked, so unknown names are refused. */
export function checkMarbles<T>(marbles: ShutdownMarbles<T>): void {
  checkType('marbles', marbles, 'object');
  const { work = '', stop, values, stages, error, report } = marbles;
  const known = [...new Set([...OPTIONS, 'work', ...LANES, ...EXPECTATIONS])];
  for (const key of Object.keys(marbles)) checkChoice('A key of marbles', key, known);
  checkOptional('object', { values, stages, error, report });
  for (const name of LANES) checkLane(name, marbles[name]);
  for (const each of Object(work) === work ? Object.values(work) : [work]) {
    checkType('work', each, 'string');
  }
  for (const [stage, lanes] of Object.entries(stages ?? {})) {
    checkType(`stages.${stage}`, lanes, 'object');
    for (const [name, lane] of Object.entries(lanes)) {
      checkChoice(`A key of stages.${stage}`, name, STAGE_LANES);
      checkLane(`stages.${stage}.${name}`, lane);
    }
  }
  for (const { symbol } of marksOf(stop)) checkChoice('A letter of stop', symbol, ['r', 'f']);
  if (EXPECTATIONS.every((name) => marbles[name] === undefined)) {
    throw new TypeError(`The marbles expect nothing. Give one of ${EXPECTATIONS.join(', ')}.`);
  }
}

function checkLane(name: string, lane: Lane = []): void {
  const valid = [lane].flat().every((row) => typeof row === 'string');
  check(valid, name, 'marbles, or an array of them', lane);
}
