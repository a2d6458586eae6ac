import { isDeepStrictEqual } from 'node:util';
import { isDrainError } from '../support/errors.js';
import { formatReport } from '../shutdown/format-report.js';
import { printable } from '../support/printable.js';
import { ShutdownTestError } from './errors.js';
import { STAGE_LANES, marksOf, type Lane, type StageLanes } from './lanes.js';
import { Letters, draw, type Mark } from './marbles.js';
import { MARBLE_ERROR, type Scene } from './scene.js';
import { show } from './show.js';

interface Comparison {
  label: string;
  expected: Mark[];
  actual: Mark[];
}

/** Throws unless a scene went as its marbles say. */
export function compare<T>(scene: Scene<T>): void {
  const { marbles, failure, report } = scene;
  // Capitals name the values that the test has no letter for.
  const letters = new Letters([...'abcdefghijklmnopqrstuvwxyz']);
  const lanes = lanesOf(scene, (value) => scene.symbolOf(value) ?? `?${letters.of(value)}`);
  const differs = ({ expected, actual }: Comparison): boolean =>
    !isDeepStrictEqual(expected, actual);
  const faults = [
    ...lanes.filter(differs).map(({ label }) => `The ${label} lane differs.`),
    ...errorFaults(scene),
    ...reportFaults(scene),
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
  const notes = [...letters.given].map(([value, letter]) => `${letter} = ${show(value)}`);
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

function lanesOf<T>(scene: Scene<T>, symbolOf: (value: unknown) => string): Comparison[] {
  const { marbles, results, end } = scene;
  // Two letters may stand for equal values.
  const expect = (lane: Lane): Mark[] =>
    marksOf(lane).map(({ frame, symbol }) => ({
      frame,
      symbol: scene.symbolOf(scene.valueOf(symbol)) ?? symbol,
    }));
  const stageLanes = (lanes: StageLanes, name?: string): Comparison[] =>
    STAGE_LANES.filter((lane) => lanes[lane] !== undefined).map((lane) => {
      const stage = stageCalled(name, scene);
      const events = scene.events.filter((event) => event.stage === stage && event.lane === lane);
      // As `onAbandon` gets them: oldest first.
      if (lane === 'abandoned') {
        events.sort((a, b) => a.frame - b.frame || a.entry.index - b.entry.index);
      }
      return {
        label: name === undefined ? lane : `${printable(name)} ${lane}`,
        expected: expect(lanes[lane] as Lane),
        actual: events.map(({ frame, entry }) => ({ frame, symbol: symbolOf(entry.item) })),
      };
    });
  const lanes = [
    ...stageLanes(marbles),
    ...Object.entries(marbles.stages ?? {}).flatMap(([name, each]) => stageLanes(each, name)),
  ];
  if (marbles.output === undefined) return lanes;
  const actual = results.map(({ frame, value }) => ({ frame, symbol: symbolOf(value) }));
  if (end) actual.push(end);
  return [...lanes, { label: 'output', expected: expect(marbles.output), actual }];
}

function stageCalled<T>(name: string | undefined, scene: Scene<T>): string {
  const { stageNames: names, sharedNames } = scene;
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

function errorFaults<T>({ marbles, failure }: Scene<T>): string[] {
  if (marbles.error === undefined) {
    const isPlain = !failure || failure.error === MARBLE_ERROR || isDrainError(failure.error);
    return isPlain ? [] : ['The pipeline failed. If it should, describe that in error.'];
  }
  return failure ? differences('error', failure.error, marbles.error) : ['There was no error.'];
}

function reportFaults<T>({ marbles, report }: Scene<T>): string[] {
  if (marbles.report === undefined) return [];
  if (!report) return ['There is no report: the shutdown was never requested.'];
  return differences('report', report, marbles.report);
}

/** Plain objects need only have the expected properties. Anything else must be equal. */
function differences(path: string, actual: unknown, expected: unknown): string[] {
  const isPartial = Array.isArray(expected)
    ? Array.isArray(actual) && actual.length === expected.length
    : Object(actual) === actual && (expected as object | undefined)?.constructor === Object;
  if (isPartial) {
    return Object.entries(expected as object).flatMap(([key, value]) =>
      differences(`${path}.${key}`, (actual as Record<string, unknown>)[key], value),
    );
  }
  if (isDeepStrictEqual(actual, expected)) return [];
  return [`${path} is ${show(actual)}; expected ${show(expected)}.`];
}
