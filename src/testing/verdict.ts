import { isDrainError } from '../support/errors.js';
import type { Sighting } from './sighting.js';
import { MAX_EVENTS_IN_ALL, type Run } from './run.js';
import { show, showSome } from './show.js';
import type { PendingTimer } from './virtual-clock.js';

export interface Verdict {
  /** One entry for each rule that the run broke: what happened, then what to do. */
  faults: string[];
  sightings: Sighting[];
  lost: unknown[];
  doubled: unknown[];
  /** Whether any item got through. */
  hasFinished: boolean;
}

/** How often each thing happened to one id. `ended` counts every fate but entering. */
interface Tally {
  id: unknown;
  entered: number;
  finished: number;
  handedBack: number;
  ended: number;
}

const ON_BROADCAST =
  'Each branch of a broadcast must finish its item once. To tell them apart, probe inside each.';

/** Holds a run to the promise. */
export function judge(run: Run, requireDrain: boolean): Verdict {
  const sightings = run.sightings.resolve();
  const items = new Map<unknown, Tally>();
  for (const { id, fate } of sightings) {
    let tally = items.get(id);
    if (!tally) items.set(id, (tally = { id, entered: 0, finished: 0, handedBack: 0, ended: 0 }));
    if (fate === 'entered') tally.entered++;
    else tally.ended++;
    if (fate === 'finished') tally.finished++;
    if (fate === 'handed back') tally.handedBack++;
  }
  const tallies = [...items.values()];
  const where = (test: (tally: Tally) => boolean): unknown[] =>
    tallies.filter(test).map(({ id }) => id);
  const lost = where((n) => n.ended < n.entered);
  const doubled = where((n) => n.entered > 0 && n.finished > n.entered);
  const strangers = where((n) => n.entered === 0 && n.finished > 0);
  const unread = where((n) => n.entered + n.finished === 0);
  const handedBack = where((n) => n.handedBack > 0);
  const hasFinished = tallies.some(({ finished }) => finished > 0);
  const faults = [
    lost.length > 0 &&
      `Lost: ${showSome(lost)} entered, but neither finished nor came back.\n` +
        adviceOnLoss(run, unread, hasFinished),
    doubled.length > 0 &&
      `Doubled: ${showSome(doubled)} finished more than once.` +
        (run.sightings.hasCopies ? `\n${ON_BROADCAST}` : ''),
    strangers.length > 0 &&
      `Unknown: ${showSome(strangers)} finished, but never entered.\n` +
        'Give the probes a function that returns the id, or call probe.finish(id) in the handler.',
    cutOffFault(run),
    run.leakedHandles.length > 0 &&
      `Leaked: the producer handle ${showSome(run.leakedHandles)} was never released, so the ` +
        'shutdown waited until its deadline.\nCall release() in a finally block, or gate what you feed.',
    deadlineFault(run),
    ...leakFaults(run),
    errorFault(run),
    requireDrain && drainFault(run, handedBack),
  ].filter((fault) => typeof fault === 'string');
  return { faults, sightings, lost, doubled, hasFinished };
}

function adviceOnLoss({ sightings, report }: Run, unread: unknown[], hasFinished: boolean): string {
  if (unread.length > 0) {
    return `A stage gave up ${showSome(unread)}, with no known id. If they are the same, set idOf.`;
  }
  const lines = [
    'Is it acknowledged before it is accepted, or refused or dropped unnoticed? Is a stock',
    'operator unsubscribed while it holds items?',
  ];
  if (sightings.hasCopies) lines.push(ON_BROADCAST);
  if (sightings.isCounted) {
    lines.push(
      'No result was an item, so results were counted, one for each, oldest first. To be exact,',
      'give the probes a function that returns the id, or call probe.finish(id) in the handler.',
    );
  } else if (!hasFinished && report?.totals.completed) {
    lines.push(
      'A stage completed items. If its handler emits nothing, call probe.finish(id) there.',
    );
  }
  return lines.join('\n');
}

/** The sweep is the pipeline's only subscriber, so an error that it let pass would reach nobody. */
function errorFault({ end, stageErrors }: Run): string | undefined {
  if (!end?.failure) return undefined;
  const { error } = end.failure;
  const isAbort = (error as Error | undefined)?.name === 'AbortError';
  if (isAbort || isDrainError(error) || stageErrors.has(error)) return undefined;
  return (
    'Unhandled: the pipeline failed with an error that no stage reported.\n' +
    'If that is meant to happen, catch it.'
  );
}

/** The items did come back, but a stop that passes for a success threw away its grace period. */
function cutOffFault({ cutOff, report, end }: Run): string | undefined {
  if (cutOff.length === 0 || end?.failure) return undefined;
  if (report?.outcome !== 'drained' || report.problems.length > 0) return undefined;
  return (
    `Cut off: the request itself abandoned ${showSome(cutOff)}, with the whole grace period left.\n` +
    'Put takeUntil directly after the source: after a stage, it unsubscribes instead of draining.'
  );
}

function deadlineFault({ hasPipeline, end, deadline, stoppedAt }: Run): string | undefined {
  // Past the deadline, only the shutdown's own clean-up may keep the pipeline open.
  if (!hasPipeline || (end && end.frame <= Math.max(deadline, stoppedAt))) return undefined;
  return (
    `Late: the pipeline ${end ? `ended at ${end.frame} ms` : 'never ended'}; its deadline was at ` +
    `${deadline} ms.\nGate the source with takeUntil, and do slow work in a stage.`
  );
}

function leakFaults({ isEndless, leftTimers, leftSubscriptions, unhandled }: Run): unknown[] {
  return [
    isEndless && `Endless: the run was still going after ${MAX_EVENTS_IN_ALL} events.`,
    leftTimers.length > 0 &&
      `Leaked: ${describeTimers(leftTimers)} outlived the shutdown.\n` +
        "Clear it, end its Observable with takeUntil(shutdown.requested$), or heed the handler's signal.",
    leftSubscriptions > 0 &&
      `Leaked: ${leftSubscriptions} subscription(s) through a probe outlived the shutdown.`,
    unhandled && `Unhandled: ${show(unhandled.error)}`,
  ];
}

function drainFault({ report, end }: Run, handedBack: unknown[]): string | undefined {
  if (handedBack.length > 0) return `Not drained: ${showSome(handedBack)} came back unfinished.`;
  if (!report?.ok) return 'Not drained: the report is not ok.';
  if (!isDrainError(end?.failure?.error)) return undefined;
  return (
    'Not drained: the pipeline was aborted.\n' +
    'Has its source no takeUntil(shutdown.requested$) directly after it?'
  );
}

export function describeTimers(timers: PendingTimer[]): string {
  const [{ type, delay = 0, createdAt }] = timers as [PendingTimer];
  const kind = type === 'Interval' ? 'an interval or RxJS timer' : 'a timeout';
  const others = timers.length > 1 ? ` and ${timers.length - 1} more` : '';
  return `${kind} of ${delay} ms (set at ${createdAt} ms)${others}`;
}
