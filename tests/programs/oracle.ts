/* The rules. Each looks at a finished run, and says what is wrong with it, if anything is. */
import type { ShutdownReport } from 'rx-drain';
import type { Library } from '../schedules/world.js';
import { itemsOf, type Item } from './ledger.js';
import { isHolding, isStage, type Program } from './program.js';
import { Run } from './run.js';

const GRACE_MS = 8_000;
const CLEANUP_MS = 1_000;
/** Covers what `workMs` leaves out: delays, and batches that linger. */
const SPARE_MS = 5_000;

type Rule = (run: Run, done: NonNullable<Run['done']>) => string | false | undefined;

const rules: Record<string, Rule> = {
  'lost, and ok': (run, { report, owed }) => report.ok && list(lost(run, owed)),

  'lost, with no place named': (run, { report, owed }) =>
    list(
      lost(run, owed).filter(
        (item) => !namesPlace(report, run.program, item) && !failedUnheard(run, item),
      ),
    ),

  'started, and handed back as unstarted': ({ ledger }) =>
    list(ledger.items.filter((item) => item.calledUnstartedBy && item.isStarted)),

  deadline({ program, stoppedAt, forcedAt, endedAt }, { at }) {
    const dueAt = Math.min(stoppedAt + (program.graceMs ?? GRACE_MS), forcedAt) + CLEANUP_MS;
    if (at > dueAt) return `The report came at ${at} ms, not by ${dueAt}`;
    // The neighbour is not the library's to end, unless it was spawned.
    const mayGoOn = program.neighbour && program.byHand;
    return !mayGoOn && endedAt > dueAt && `The pipeline had not ended by ${dueAt} ms`;
  },

  'false alarm': (run, { report }) => !report.ok && !hasExcuse(run, report) && 'It is not ok',

  unheard: ({ hasPrinted }, { report }) => !report.ok && !hasPrinted && 'Nothing was printed',

  'read late, and lost': ({ program, cuts }, { report, owed }) => {
    const source = program.source.named ? 'source' : 'pull';
    const isNamed = !report.ok && report.problems.some(({ name }) => name.includes(source));
    // A `take` is there to end the source.
    return !isNamed && cuts.length === 0 && list(owed.filter((item) => item.isReadLate));
  },
};

/** @returns The first rule that the program breaks. */
export async function judge(library: Library, program: Program, story?: string[]) {
  const run = await new Run(library, program, story).play();
  if (run.crashes.length > 0) return { rule: 'crash', detail: String(run.crashes[0]) };
  if (!run.done) return { rule: 'deadline', detail: 'The report never came' };
  for (const [rule, check] of Object.entries(rules)) {
    const detail = check(run, run.done);
    if (detail) return { rule, detail };
  }
}

/** A `take` is there to drop what waits in stock operators before it. A stage must still hand back. */
function lost({ cuts, program: { steps } }: Run, owed: Item[]) {
  const isCut = ({ passed }: Item) => {
    const nextStage = steps.findIndex((step, at) => at > passed && isStage(step));
    // A part that an expansion has made may not have left it yet.
    const last = steps[passed];
    const isPart = last && !isStage(last) && last.op === 'expand';
    const mayBeHeld = isPart || nextStage < 0 || steps.slice(passed + 1, nextStage).some(isHolding);
    return cuts.some((cut) => passed < cut && (mayBeHeld || cut < nextStage));
  };
  return owed.filter((item) => !item.isReadLate && (item.isStarted || !isCut(item)));
}

/** Only an item that stock operators may hold is excused by naming them. A stage must hand back. */
function namesPlace({ problems }: ShutdownReport, { source, steps }: Program, item: Item) {
  const stages = steps.flatMap((step, at) =>
    isStage(step) ? [{ at, name: step.named ? `step${at}` : 'stage' }] : [],
  );
  const before = stages.filter(({ at }) => at <= item.passed).pop();
  const after = stages.find(({ at }) => at > item.passed);
  const operators = steps.slice((before?.at ?? -1) + 1, after?.at);
  if (item.isStarted || operators.length === 0) return false;
  const from = before ? [before.name] : ['the gate', source.named ? 'source' : 'pull', 'queue'];
  return problems.some(
    ({ kind, name }) =>
      kind === 'operator' &&
      from.some((start) => name.startsWith(`${after ? 'between' : 'after'} ${start}`)) &&
      name.includes(after?.name ?? ''),
  );
}

/**
 * An operator threw on it, and an `observeOn` still held that error when the stop was forced. The
 * library cannot tell such an error from one that the program has caught and dealt with.
 */
function failedUnheard({ thrownOn, forcedAt, program: { steps } }: Run, item: Item) {
  return [...thrownOn.values()].some(({ value, step, at }) => {
    const next = steps.slice(step).find((later) => isStage(later) || later.op === 'observeOn');
    return itemsOf(value).includes(item) && at === forcedAt && next && !isStage(next);
  });
}

function hasExcuse({ program, hasFailed, forcedAt, workMs, cuts }: Run, report: ShutdownReport) {
  const { source, steps, graceMs = GRACE_MS } = program;
  const isUnpaced =
    source.kind === 'subject' ||
    steps.some((step, at) => isHolding(step) && steps.slice(at).some(isStage));
  // During a stop, what a `take` cuts off is reported.
  const cutsWork = (cut: number) =>
    source.kind === 'queue' || steps.slice(0, cut).some((step) => isStage(step) || isHolding(step));
  return (
    hasFailed ||
    forcedAt < Infinity ||
    graceMs < workMs + SPARE_MS ||
    cuts.some(cutsWork) ||
    (isUnpaced && report.totals.refused > 0) ||
    // That task never ends.
    (program.neighbour && !program.byHand)
  );
}

const list = (items: Item[]) => items.length > 0 && `Items ${items.map(({ id }) => id).join(', ')}`;
