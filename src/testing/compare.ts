import { isDeepStrictEqual } from 'node:util';
import { isDrainError } from '../support/errors.js';
import { formatReport } from '../shutdown/format-report.js';
import { printable } from '../support/printable.js';
import { ShutdownTestError } from './errors.js';
import { STAGE_LANES, marksOf, type Lane, type StageLanes } from './lanes.js';
import { MARBLE_ERROR, type LaneEvent, type MarbleRun } from './marble-run.js';
import { Letters, draw, type Mark } from './marbles.js';
import { differences, matches } from './match.js';
import { show } from './show.js';

interface Comparison {
  label: string;
  expected: Mark[];
  actual: Mark[];
}

/** Throws unless a run went as its marbles say. */
export function compare<T>(run: MarbleRun<T>): void {
  const { marbles, failure, report } = run;
  // Capitals name the values that the test has no letter for.
  const letters = new Letters([...'abcdefghijklmnopqrstuvwxyz']);
  const lanes = lanesOf(run, (value) => run.symbolOf(value) ?? `?${letters.of(value)}`);
  const differs = ({ expected, actual }: Comparison): boolean =>
    !isDeepStrictEqual(expected, actual);
  const faults = [
    ...lanes.filter(differs).map(({ label }) => `The ${label} lane differs.`),
    ...errorFaults(run),
    ...reportFaults(run),
  ];
  if (faults.length === 0) return;

  const inputs = (['source', 'stop'] as const).filter((name) => marbles[name] !== undefined);
  const rows = lanes.flatMap((lane): [string, Mark[]][] => {
    if (!differs(lane)) return [[lane.label, lane.actual]];
    const actual = lane.actual.map((mark) => ({ ...mark, symbol: mark.symbol.replace(/^\?/, '') }));
    return [
      [`${lane.label}, expected`, lane.expected],
      [`${lane.label}, actual`, actual],
    ];
  });
  const stated = new Set(
    lanes.filter(differs).flatMap((lane) => lane.expected.map(({ symbol }) => symbol)),
  );
  const notes = [
    ...Object.entries(marbles.values ?? {}).filter(([letter]) => stated.has(letter)),
    ...[...letters.given].map(([value, letter]) => [letter, value] as const),
  ].map(([letter, value]) => `${letter} = ${show(value)}`);
  if (failure) notes.push(`# = ${show(failure.error)}`);
  const sections = [
    faults.join('\n'),
    draw([...inputs.map((name): [string, Mark[]] => [name, marksOf(marbles[name])]), ...rows]),
    notes.map((note) => `  ${note}`).join('\n'),
    report && formatReport(report),
  ];
  const message = sections.filter(Boolean).join('\n\n');
  throw new ShutdownTestError('MARBLE_MISMATCH', message, failure && { cause: failure.error });
}

function lanesOf<T>(run: MarbleRun<T>, symbolOf: (value: unknown) => string): Comparison[] {
  const { marbles, end } = run;
  const comparison = (
    label: string,
    stated: Lane,
    lane: LaneEvent['lane'],
    stage?: string,
  ): Comparison => {
    const expected = marksOf(stated);
    const events = run.events.filter((event) => event.lane === lane && event.stage === stage);
    // As `onAbandon` gets them: oldest first.
    if (lane === 'abandoned')
      events.sort((a, b) => a.frame - b.frame || Number(a.index) - Number(b.index));
    // Several letters may fit one value, so the expected one is tried first.
    const actual = events.map(({ frame, value }, at) => {
      const symbol = expected[at]?.symbol ?? '';
      const fits = symbol in (marbles.values ?? {}) && matches(value, run.valueOf(symbol));
      return { frame, symbol: fits ? symbol : symbolOf(value) };
    });
    if (lane === 'output' && end) actual.push(end);
    return { label, expected, actual };
  };
  const stageLanes = (lanes: StageLanes, name?: string): Comparison[] =>
    STAGE_LANES.flatMap((lane) => {
      const label = name === undefined ? lane : `${printable(name)} ${lane}`;
      const stated = lanes[lane];
      return stated === undefined ? [] : comparison(label, stated, lane, stageCalled(name, run));
    });
  return [
    ...stageLanes(marbles),
    ...Object.entries(marbles.stages ?? {}).flatMap(([name, each]) => stageLanes(each, name)),
    ...(['acked', 'nacked', 'output'] as const).flatMap((lane) =>
      marbles[lane] === undefined ? [] : comparison(lane, marbles[lane], lane),
    ),
  ];
}

function stageCalled<T>(name: string | undefined, run: MarbleRun<T>): string {
  const { stageNames: names, sharedNames } = run;
  const all = [...names];
  const list = all.map(show).join(', ');
  if (all.length === 0) {
    throw new TypeError('No stage was seen. Return the pipeline from the function under test.');
  }
  if (name === undefined && all.length > 1) {
    throw new TypeError(`There are several stages: ${list}. Put their lanes under stages.`);
  }
  if (name !== undefined && !names.has(name)) {
    throw new TypeError(`No stage is called ${show(name)}. There are: ${list}.`);
  }
  const stage = name ?? (all[0] as string);
  if (!sharedNames.has(stage)) return stage;
  throw new TypeError(`Several stages are called ${show(stage)}. Give each a name of its own.`);
}

function errorFaults<T>({ marbles, failure }: MarbleRun<T>): string[] {
  if (marbles.error === undefined) {
    const isPlain = !failure || failure.error === MARBLE_ERROR || isDrainError(failure.error);
    return isPlain ? [] : ['The pipeline failed. If it should, describe that in error.'];
  }
  return failure
    ? differences('error', failure.error, marbles.error, true)
    : ['There was no error.'];
}

function reportFaults<T>({ marbles, report }: MarbleRun<T>): string[] {
  if (marbles.report === undefined) return [];
  if (!report) return ['There is no report: the shutdown was never requested.'];
  return differences('report', report, marbles.report, true);
}
