import { noCounts, type Counts } from '../engine/ledger.js';
import { formatItems } from '../shutdown/format-report.js';
import type { StageSnapshot } from '../shutdown/snapshot.js';
import { addCounts } from '../shutdown/tally.js';
import { waitingOn } from '../shutdown/waiting-on.js';
import { describeWarning } from '../shutdown/warnings.js';
import { duration } from './duration.js';
import { describeLimits } from './limits.js';
import type { ScreenLine } from './screen.js';
import type { Sample, Status } from './status.js';
import { describeStores } from './stores.js';

/** All the stages of one name. */
interface StageRow extends Counts {
  stages: number;
  capacity: number;
  waiting: number;
  /** Below zero if no item's age is known. */
  oldestMs: number;
}

const BAR = 10;
// The name comes last, where neither its length nor wide characters can shift a column.
const HEADINGS = ['FILL', 'QUEUED', 'RUNNING', 'BLOCKED', 'ITEMS/S', 'FAILED', 'OLDEST', 'STAGE'];
/** The columns that a narrow terminal goes without, in the order in which they go. */
const SPARE = ['FILL', 'BLOCKED', 'FAILED', 'OLDEST', 'ITEMS/S'];
const NAME_WIDTH = 12;
/** Each takes several lines, and they come before the table. */
const MAX_WARNINGS = 3;

/** One screen. Rates are taken since the `previous` sample. */
export function view(
  sample: Sample,
  previous: Sample | undefined,
  columns = Infinity,
): ScreenLine[] {
  const { status } = sample;
  const rate = (now: Counts, before: Counts | undefined): string => {
    const settled = before && now.completed + now.failed - before.completed - before.failed;
    // A count falls when one of several stages of a name has ended.
    if (!previous || settled === undefined || settled < 0) return '-';
    const perSecond = (settled * 1000) / (sample.atMs - previous.atMs);
    return perSecond.toFixed(perSecond > 0 && perSecond < 10 ? 1 : 0);
  };
  const { totals } = status;
  const before = byName(previous?.status.stages ?? []);
  const rows = [...byName(status.stages)].map(([name, row]) => ({
    isFull: row.queued >= row.capacity || row.waiting > 0,
    cells: [
      bar(row.queued / row.capacity),
      `${row.queued}/${row.capacity}`,
      `${row.running}`,
      `${row.waiting}`,
      rate(row, before.get(name)),
      `${row.failed}`,
      row.oldestMs >= 0 ? duration(row.oldestMs) : '-',
      row.stages > 1 ? `${name} (${row.stages} stages)` : name,
    ],
  }));
  const align = aligner([HEADINGS, ...rows.map(({ cells }) => cells)], columns);
  return [
    headline(status, rate(totals, previous?.status.totals)),
    { text: `Items: ${describeCounts(totals)}`, style: totals.abandoned > 0 ? 'red' : undefined },
    ...(status.items ?? []).map((items) => ({ text: `  ${formatItems(items)}` })),
    ...section('Waiting for:', waitingOn(status)),
    ...section('Warnings:', latestWarnings(status), 'yellow'),
    { text: '' },
    rows.length > 0
      ? { text: align(HEADINGS), style: 'bold', isRow: true }
      : { text: 'No stage is open.' },
    ...rows.map(({ cells, isFull }): ScreenLine => ({
      text: align(cells),
      style: isFull ? 'yellow' : undefined,
      isRow: true,
    })),
    ...section('Stored:', describeStores(status.stages)),
    ...section('Limits:', describeLimits(status.stages)),
  ];
}

function section(heading: string, texts: string[], style?: ScreenLine['style']): ScreenLine[] {
  if (texts.length === 0) return [];
  return [{ text: '' }, { text: heading }, ...texts.map((text) => ({ text: `  ${text}`, style }))];
}

function latestWarnings({ warnings }: Status): string[] {
  const texts = (warnings ?? []).map(describeWarning).reverse();
  const rest = texts.splice(MAX_WARNINGS).length;
  return rest > 0 ? [...texts, `and ${rest} more; --json prints them all`] : texts;
}

export function describeCounts(counts: Counts): string {
  return (Object.keys(noCounts()) as (keyof Counts)[])
    .filter((key) => key === 'accepted' || key === 'completed' || counts[key] > 0)
    .map((key) => `${counts[key]} ${key}`)
    .join(', ');
}

function headline(
  { state, phase, timeLeftMs, eventLoopDelayMs }: Status,
  rate: string,
): ScreenLine {
  const parts = [
    state.toUpperCase(),
    ...(phase ? [`phase ${phase}`] : []),
    ...(typeof timeLeftMs === 'number' ? [`${duration(timeLeftMs)} left`] : []),
    `${rate} items/s`,
    `event-loop delay ${typeof eventLoopDelayMs === 'number' ? duration(eventLoopDelayMs) : '-'}`,
  ];
  const style = state === 'running' ? 'green' : state === 'aborting' ? 'red' : 'yellow';
  return { text: parts.join('   '), style };
}

function byName(stages: StageSnapshot[]): Map<string, StageRow> {
  const groups = new Map<string, { counts: Counts; rest: Omit<StageRow, keyof Counts> }>();
  for (const stage of stages) {
    const { counts, rest } = groups.get(stage.name) ?? {
      counts: noCounts(),
      rest: { stages: 0, capacity: 0, waiting: 0, oldestMs: -1 },
    };
    addCounts(counts, stage);
    rest.stages++;
    rest.capacity += stage.capacity;
    rest.waiting += stage.waiting;
    for (const ms of [stage.oldestQueuedMs ?? -1, ...stage.runningMs]) {
      rest.oldestMs = Math.max(rest.oldestMs, ms);
    }
    groups.set(stage.name, { counts, rest });
  }
  return new Map([...groups].map(([name, { counts, rest }]) => [name, { ...counts, ...rest }]));
}

function aligner(table: string[][], columns: number): (cells: string[]) => string {
  const widths = HEADINGS.map((_, column) =>
    table.reduce((width, cells) => Math.max(width, cells[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number): string => {
    if (column === HEADINGS.length - 1) return cell;
    return column === 0 ? cell.padEnd(widths[0] ?? 0) : cell.padStart(widths[column] ?? 0);
  };
  const hidden = new Set<number>();
  const align = (cells: string[]): string =>
    cells.flatMap((cell, column) => (hidden.has(column) ? [] : pad(cell, column))).join('  ');
  const room = columns - Math.min(widths.at(-1) ?? 0, NAME_WIDTH);
  for (const heading of SPARE) {
    if (align(HEADINGS).indexOf('STAGE') > room) hidden.add(HEADINGS.indexOf(heading));
  }
  return align;
}

/** Empty only if the stage is, and full only if the stage is. */
function bar(fill: number): string {
  const marks = fill >= 1 ? BAR : fill > 0 ? Math.max(1, Math.floor(fill * BAR)) : 0;
  return `[${'#'.repeat(marks).padEnd(BAR, '.')}]`;
}
