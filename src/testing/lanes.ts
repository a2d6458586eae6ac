import type { Observable } from 'rxjs';
import { check, checkChoice, checkOptional, checkType } from '../support/checks.js';
import type { Counts } from '../engine/ledger.js';
import type { Given } from '../policies/inference.js';
import type { ShutdownReport } from '../shutdown/report.js';
import type { Shutdown, ShutdownOptions } from '../shutdown/shutdown.js';
import { parse, type Mark } from './marbles.js';

/** Marbles in RxJS's syntax. Several rows are read as one, for events that a group would cover. */
export type Lane = string | string[];

/** What is expected to happen to the items of a stage. A lane that is left out is not checked. */
export interface StageLanes {
  accepted?: Lane;
  /** Turned away, for lack of room or because the queue has closed. */
  refused?: Lane;
  /** Its first attempt begins. */
  started?: Lane;
  /** An attempt has failed, and the wait for the next begins. */
  backedOff?: Lane;
  /** A later attempt begins. */
  retried?: Lane;
  completed?: Lane;
  failed?: Lane;
  dropped?: Lane;
  abandoned?: Lane;
}

/**
 * One test of a shutdown: its time budget, what goes in, and what is expected. `T` is what the source
 * emits, and `R` whatever else a letter may stand for. Within a frame the source goes first, then the
 * stop, then the work.
 */
export interface ShutdownMarbles<T = string, R = unknown> extends ShutdownOptions, StageLanes {
  /** What `source$` emits. It is hot. */
  source?: Lane;
  /**
   * How `work` goes, for all items or for each by its letter. `'--|'` gives the item after 2 ms,
   * `'--#'` fails, `'-'` hangs, and `'-x-y|'` gives other results. An array has an entry for each
   * attempt, and its last serves all later ones.
   */
  work?: string | string[] | Record<string, string | string[]>;
  /** `r` requests the shutdown, and `f` forces it. */
  stop?: Lane;
  /**
   * What letters stand for, in every lane. Any other letter stands for itself. Here, in `error` and
   * in `report`, an expected value may hold matchers such as `expect.any(Number)`.
   */
  values?: Record<string, T | Given<R>>;
  /** The lanes of each stage, by its name in the report, if there are several. */
  stages?: Record<string, StageLanes>;
  /** When `withAck` acknowledges each item, and when it fails one or hands it back. */
  acked?: Lane;
  nacked?: Lane;
  /** What the pipeline is expected to emit. */
  output?: Lane;
  /** Properties expected of its error. Needed unless that is a drain's error, or a marble's `#`. */
  error?: object;
  /** Properties expected of the report. Nested objects may be partial too. */
  report?: Partial<
    Omit<ShutdownReport, 'totals' | 'items' | 'stages' | 'problems' | 'phases' | 'warnings'>
  > & {
    totals?: Partial<Counts>;
    items?: object[];
    stages?: object[];
    problems?: object[];
    phases?: object[];
    warnings?: object[];
  };
}

/** What a marble test adds to the `Shutdown` that it gives to the program. */
export interface MarbleContext<T = string> {
  shutdown: Shutdown;
  /** Follows the `source` lane. */
  source$: Observable<T>;
  /** A handler that follows the `work` lane. */
  work: <I>(item: I, context?: { attempt: number }) => Observable<I>;
  /** Plays marbles to each subscriber, for further sources, handlers and hooks. */
  cold: (marbles: string) => Observable<T>;
}

export const STAGE_LANES = [
  'accepted',
  'refused',
  'started',
  'backedOff',
  'retried',
  'completed',
  'failed',
  'dropped',
  'abandoned',
] as const;

const OPTIONS = ['graceMs', 'cleanupMs', 'phaseLimitsMs', 'logger', 'values'];
const LANES = ['source', 'stop', 'output', 'acked', 'nacked', ...STAGE_LANES] as const;
const EXPECTATIONS = [
  'output',
  'acked',
  'nacked',
  'error',
  'report',
  'stages',
  ...STAGE_LANES,
] as const;

export function marksOf(lane: Lane = []): Mark[] {
  return [lane]
    .flat()
    .flatMap(parse)
    .sort((a, b) => a.frame - b.frame);
}

/** A misspelt lane would go unchecked, so unknown names are refused. */
export function checkMarbles(marbles: ShutdownMarbles<unknown>): void {
  checkType('marbles', marbles, 'object');
  const { work = '', stop, values, stages, error, report } = marbles;
  const known = [...new Set([...OPTIONS, 'work', ...LANES, ...EXPECTATIONS])];
  for (const key of Object.keys(marbles)) checkChoice('A key of marbles', key, known);
  checkOptional('object', { values, stages, error, report });
  for (const name of LANES) checkLane(name, marbles[name]);
  for (const each of Object(work) === work ? Object.values(work).flat() : [work]) {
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
