import { formatReport } from '../shutdown/format-report.js';
import { SweepError } from './errors.js';
import { Letters, draw, ownSymbol, type Mark } from './marbles.js';
import { describeMoment, type Moment } from './moment.js';
import type { ItemEventKind } from './item-log.js';
import type { Findings } from './rules.js';
import { show } from './show.js';
import type { SweepRun } from './sweep-run.js';

/** More items than this would not fit on a line. */
const MAX_ITEMS = 12;

const LANES: [label: string, kinds: ItemEventKind[]][] = [
  ['entered', ['entered']],
  ['finished', ['finished', 'finished late']],
  ['handed back', ['handed back', 'abandoned', 'nacked', 'failed']],
  ['dropped', ['dropped']],
  ['acked', ['acked']],
];
const ALWAYS_DRAWN = 3;

export function explain(run: SweepRun, moment: Moment, findings: Findings): SweepError {
  const { faults, lost, doubled } = findings;
  const failure = run.end?.failure;
  const sections = [
    `A shutdown fails if it is ${describeMoment(moment)}.`,
    ...faults,
    timeline(run, moment, findings),
    failure && `The pipeline failed with ${show(failure.error)}`,
    run.report && formatReport(run.report),
    `To repeat this run alone, add the option replay: ${show(moment)}`,
  ];
  const message = sections.filter(Boolean).join('\n\n');
  return new SweepError(message, moment, lost, doubled, failure && { cause: failure.error });
}

/** Draws the items at fault, and then those nearest to the stop. */
function timeline({ end }: SweepRun, { atMs, forceAfterMs }: Moment, findings: Findings): string {
  const { events, lost, doubled } = findings;
  const distance = ({ frame }: { frame: number }): number => Math.abs(frame - atMs);
  const nearest = events.toSorted((a, b) => distance(a) - distance(b)).map(({ id }) => id);
  const ids = [...new Set([...lost, ...doubled, ...nearest])];
  const chosen = new Set(ids.slice(0, MAX_ITEMS));
  const shown = events.filter(({ id }) => chosen.has(id));
  const letters = new Letters([...chosen].flatMap((id) => ownSymbol(id) ?? []));
  const marks = shown.map((seen) => ({
    ...seen,
    symbol: ownSymbol(seen.id) ?? letters.of(seen.id),
  }));

  const stop = forceAfterMs === 0 ? [] : [{ frame: atMs, symbol: 'r' }];
  if (forceAfterMs !== undefined) stop.push({ frame: atMs + forceAfterMs, symbol: 'f' });
  const lanes: [string, Mark[]][] = [['stop', stop]];
  for (const [at, [label, kinds]] of LANES.entries()) {
    const lane = marks.filter(({ kind }) => kinds.includes(kind));
    if (at < ALWAYS_DRAWN || lane.length > 0) lanes.push([label, lane]);
  }
  if (end) lanes.push(['pipeline', [{ frame: end.frame, symbol: end.failure ? '#' : '|' }]]);
  const legend = [...letters.given].map(([id, letter]) => `${letter} = ${show(id)}`);
  if (ids.length > chosen.size) legend.push(`${ids.length - chosen.size} more not drawn`);
  return [draw(lanes), ...(legend.length > 0 ? [`  ${legend.join(', ')}`] : [])].join('\n\n');
}
