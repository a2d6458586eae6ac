import { formatReport } from '../shutdown/format-report.js';
import { SweepError } from './errors.js';
import { Letters, draw, ownSymbol, type Mark } from './marbles.js';
import { describeMoment, type Moment } from './moment.js';
import type { Fate } from './sighting.js';
import type { Run } from './run.js';
import { show } from './show.js';
import type { Verdict } from './verdict.js';

/** More items than this would not fit on a line. */
const MAX_ITEMS = 12;

const LANES: [label: string, fates: Fate[]][] = [
  ['entered', ['entered']],
  ['finished', ['finished', 'late']],
  ['handed back', ['handed back', 'failed']],
];

export function explain(run: Run, moment: Moment, verdict: Verdict): SweepError {
  const { faults, lost, doubled } = verdict;
  const failure = run.end?.failure;
  const sections = [
    `A shutdown fails if it is ${describeMoment(moment)}.`,
    ...faults,
    timeline(run, moment, verdict),
    failure && `The pipeline failed with ${show(failure.error)}`,
    run.report && formatReport(run.report),
    `To repeat this run alone, add the option replay: ${show(moment)}`,
  ];
  const message = sections.filter(Boolean).join('\n\n');
  return new SweepError(message, moment, lost, doubled, failure && { cause: failure.error });
}

/** Draws the items at fault, and then those nearest to the stop. */
function timeline({ end }: Run, { atMs, forceAfterMs }: Moment, verdict: Verdict): string {
  const { sightings, lost, doubled } = verdict;
  const distance = ({ frame }: { frame: number }): number => Math.abs(frame - atMs);
  const nearest = sightings.toSorted((a, b) => distance(a) - distance(b)).map(({ id }) => id);
  const ids = [...new Set([...lost, ...doubled, ...nearest])];
  const chosen = new Set(ids.slice(0, MAX_ITEMS));
  const shown = sightings.filter(({ id }) => chosen.has(id));
  const letters = new Letters([...chosen].flatMap((id) => ownSymbol(id) ?? []));
  const marks = shown.map((seen) => ({
    ...seen,
    symbol: ownSymbol(seen.id) ?? letters.of(seen.id),
  }));

  const stop = forceAfterMs === 0 ? [] : [{ frame: atMs, symbol: 'r' }];
  if (forceAfterMs !== undefined) stop.push({ frame: atMs + forceAfterMs, symbol: 'f' });
  const lanes: [string, Mark[]][] = [['stop', stop]];
  for (const [label, fates] of LANES) {
    lanes.push([label, marks.filter(({ fate }) => fates.includes(fate))]);
  }
  const dropped = marks.filter(({ fate }) => fate === 'dropped');
  if (dropped.length > 0) lanes.push(['dropped', dropped]);
  if (end) lanes.push(['pipeline', [{ frame: end.frame, symbol: end.failure ? '#' : '|' }]]);
  const legend = [...letters.given].map(([id, letter]) => `${letter} = ${show(id)}`);
  if (ids.length > chosen.size) legend.push(`${ids.length - chosen.size} more not drawn`);
  return [draw(lanes), ...(legend.length > 0 ? [`  ${legend.join(', ')}`] : [])].join('\n\n');
}
