/* The rules that each run of a sweep is held to. A fault says what happened, and then what to change. */
import {
  DrainTimeoutError,
  ItemsHeldError,
  QueueClosedError,
  isDrainError,
  isPlanned,
} from '../support/errors.js';
import { causesOf, summarize } from '../support/printable.js';
import * as hints from './hints.js';
import { History, type ItemEvent, type ItemEventKind } from './item-log.js';
import { show, showItems, showSome } from './show.js';
import type { Caller } from './spy.js';
import type { StageEvent } from './stage-log.js';
import { MAX_EVENTS_IN_ALL, type SweepRun } from './sweep-run.js';
import type { PendingTimer } from './virtual-clock.js';

export interface Findings {
  faults: string[];
  /** What happened before the process ended. */
  events: ItemEvent[];
  lost: unknown[];
  doubled: unknown[];
}

const DONE: ItemEventKind[] = ['finished', 'finished late', 'failed', 'dropped'];

type Finding = string | false | undefined;

export function checkRun(run: SweepRun, isForced: boolean, requireDrain?: boolean): Findings {
  const all = run.items.resolve();
  const byId = new Map<unknown, History>();
  for (const event of all) {
    const item = byId.get(event.id) ?? new History(event.id);
    byId.set(event.id, item);
    (event.frame > run.stoppedAt ? item.afterEnd : item.events).push(event);
  }
  const items = [...byId.values()];
  const messages = items.filter(({ id }) => run.items.messages.has(id));
  const lost = items.filter((item) => !run.items.messages.has(item.id) && isLost(item));
  const entered = items.filter((item) => item.count('entered') > 0);
  const doubled = entered.filter((item) => item.count('finished') > item.count('entered'));
  const unknown = items.filter((item) => item.count('entered') === 0 && item.count('finished') > 0);
  const faults = [
    fault('Lost', lost, 'entered, but neither finished nor came back', (item) =>
      hints.onLoss(run, item, items),
    ),
    fault('Doubled', doubled, 'finished more than once', (item) => hints.onDouble(run, item)),
    fault('Unknown', unknown, 'finished, but never entered', () => hints.ON_UNKNOWN),
    ...answerFaults(run, entered, messages),
    cutOffFault(run, byId),
    unprobedFault(run),
    lost.length === 0 && callbackFault(run),
    lost.length === 0 && unfinishedFault(run),
    !isForced && deadlineFault(run),
    ...leakFaults(run),
    errorFault(run),
    !isForced && requireDrain && drainFault(run, byId),
    !isForced && requireDrain === undefined && untakenFault(run, byId),
    !isForced && ungatedFault(run),
  ];
  return {
    faults: faults.filter((each) => typeof each === 'string'),
    events: all.filter(({ frame }) => frame <= run.stoppedAt),
    lost: lost.map(({ id }) => id),
    doubled: doubled.map(({ id }) => id),
  };
}

function fault(
  title: string,
  items: History[],
  what: string,
  hint: (item: History) => string,
): Finding {
  const [first] = items;
  return first && `${title}: ${showItems(items.map(({ id }) => id))} ${what}.\n${hint(first)}`;
}

function isLost(item: History): boolean {
  // An `onAbandon` has not taken the item if what it does with it comes too late.
  const abandoned = item.firstAfterEnd('handed back') ? 0 : item.count('abandoned');
  return item.count(...DONE, 'handed back') + abandoned < item.count('entered');
}

function answerFaults(run: SweepRun, entered: History[], messages: History[]): Finding[] {
  const acked = new Map<unknown, number>();
  for (const { frame, item } of run.acknowledged) {
    for (const id of run.items.knownIdsOf(item)) acked.set(id, frame);
  }
  const isEarly = (item: History): boolean => {
    const { id, events } = item;
    if (!acked.has(id) && !run.items.messages.has(id)) return false;
    const deliveries = item.count('entered');
    const done = events.filter(({ kind }) => DONE.includes(kind));
    const acks = events.filter(({ kind }) => kind === 'acked').slice(0, deliveries);
    if (acks.some(({ frame }, at) => frame < (done[at]?.frame ?? Infinity))) return true;
    // `ack` itself may be what finishes the item, so a stage must still have had it.
    const ackedAt = acked.get(id) ?? Infinity;
    const isLater = ({ frame }: { frame: number }): boolean => frame > ackedAt;
    return events.some(isLater) && deliveries === 1 && run.stages.eventsOf(id).some(isLater);
  };
  const owed = (item: History): number => item.count('entered') - item.count('acked', 'nacked');
  const twice = messages.filter((item) => owed(item) < 0);
  const never = messages.filter((item) => owed(item) > 0 && run.report?.outcome === 'drained');
  return [
    fault('Acknowledged early', entered.filter(isEarly), 'could not have come again', (item) =>
      hints.onEarlyAck(item, acked.get(item.id)),
    ),
    fault('Answered twice', twice, 'got more than one ack or nack', () => hints.ON_SECOND_ANSWER),
    fault('Unanswered', never, 'got no ack and no nack', hints.onNoAnswer),
  ];
}

/** Whether anything but the report has an abandoned item. A checkpoint has it through `ack`. */
function isTaken(
  run: SweepRun,
  items: Map<unknown, History>,
  { stage, item, entry }: StageEvent,
): boolean {
  return (
    stage.hasOnAbandon ||
    entry?.ack !== undefined ||
    run.items.idsOf(item).some((id) => items.get(id)?.count('handed back', 'nacked', 'finished'))
  );
}

/** The report goes with the process, so it saves no item that misses a deadline. */
function untakenFault(run: SweepRun, items: Map<unknown, History>): Finding {
  const ids = run.stages.events
    .filter(({ kind, why }) => kind === 'abandoned' && why instanceof DrainTimeoutError)
    .filter((event) => !isTaken(run, items, event))
    .flatMap(({ item }) => run.items.idsOf(item));
  const what = `Not drained: ${showItems(ids)} missed the deadline, and only the report has that work.`;
  const advice = 'To keep what misses a deadline, give the stage an onAbandon.';
  return ids.length > 0 && [what, ...hints.onUndrained(run), advice].join('\n');
}

/** The stop threw away its grace period, though nothing had failed. */
function cutOffFault(run: SweepRun, items: Map<unknown, History>): Finding {
  const { stages, report, scope } = run;
  const isOfStop = (why: unknown): boolean =>
    (why as { code?: unknown } | undefined)?.code === 'DRAIN_ABORTED' ||
    causesOf(why).some((cause) => cause instanceof QueueClosedError || scope.isRequest(cause));
  const errors = [
    ...stages.stages.flatMap((stage) => stage.errors),
    ...(report?.problems ?? []).flatMap(({ state, error }) => (state === 'failed' ? [error] : [])),
  ];
  if (report?.outcome !== 'drained' || !errors.every(isOfStop)) return undefined;
  const cutOff = stages.events.filter((event) => {
    const { kind, stage, why, state } = event;
    if (kind !== 'abandoned' || !stages.hasJoined(stage) || isPlanned(why)) return false;
    return (
      isOfStop(why) &&
      (state === 'requesting' || (state === 'draining' && !isTaken(run, items, event)))
    );
  });
  const ids = cutOff.flatMap(({ item }) => run.items.idsOf(item));
  return (
    cutOff[0] &&
    `Cut off: the stop abandoned ${showItems(ids)}, with time left to finish.\n` +
      hints.onAbandoned(run, cutOff[0])
  );
}

/** Work that was still going at the end, though whoever started it had said that it was done. */
function unfinishedFault({ report, stages, timersAtEnd }: SweepRun): Finding {
  const isDone = ({ kind, name, entry }: Caller): boolean => {
    // A task's timer is that of a source, which waits for an item that will not be taken.
    if (kind === 'task') return false;
    if (kind === 'emission') return report?.outcome === 'drained';
    if (entry)
      return stages.events.some((each) => each.kind === 'completed' && each.entry === entry);
    const own = kind === 'onAbandon' ? `${name}/onAbandon` : name;
    return !report?.problems.some((problem) => problem.name.endsWith(own));
  };
  const timer = timersAtEnd.find(
    ({ func: { setBy, isLimit } }) => setBy && !isLimit && isDone(setBy),
  );
  return (
    timer &&
    `Unfinished: ${describeTimers([timer])} was to end after the shutdown had ended.\n` +
      `${hints.onUnawaited(timer.func.setBy)} If it is no work, clear it.`
  );
}

function callbackFault({ report }: SweepRun): Finding {
  const failed = report?.problems.find(
    ({ kind, state }) => state === 'failed' && ['callback', 'hook', 'resource'].includes(kind),
  );
  return failed && `Failed: ${hints.onProblem(failed)}`;
}

/** A source as short as a test's ends in time with no gate, but a real one would not. */
function ungatedFault(run: SweepRun): Finding {
  const { isListening, fedStages, stages } = run;
  const warning = hints.ungatedOf(run);
  if (warning) return `Ungated: ${warning}`;
  const accepted = stages.events.filter(({ kind }) => kind === 'accepted');
  const first = accepted[0]?.stage;
  if (isListening || !first || !fedStages.has(first) || !stages.hasJoined(first)) return undefined;
  return (
    accepted.some(({ stage, state }) => stage === first && state === 'draining') &&
    `Ungated: "${first.name}" took new items after the request, which the program never listens for, so ` +
      'a longer source would miss the deadline. Put takeUntil(shutdown.requested$) directly after it.'
  );
}

/** Where no probe follows the items, these facts stand in for it. */
function unprobedFault({ items, report, strayStages: [stray] }: SweepRun): Finding {
  if (items.isProbed) return undefined;
  const held = report?.problems.find(({ error }) => error instanceof ItemsHeldError);
  if (held) return `Lost: ${hints.onProblem(held)}`;
  return stray && report?.outcome === 'drained' && `Lost: ${hints.onStrayStage(stray)}`;
}

/** The items that fail in a drain, though they complete in `unstopped`, where no such error comes. */
export function stopFailureFault(run: SweepRun, unstopped: SweepRun): Finding {
  const placeOf = ({ stages }: SweepRun, { stage, entry }: StageEvent): string =>
    `${stages.stages.indexOf(stage)}/${entry?.index}`;
  const failure = failuresInDrain(run).find((event) => {
    const usual = unstopped.stages.events.filter(({ state }) => state === 'running');
    const place = placeOf(run, event);
    return (
      usual.some((each) => each.kind === 'completed' && placeOf(unstopped, each) === place) &&
      !usual.some(({ kind, why }) => kind === 'failed' && summarize(why) === summarize(event.why))
    );
  });
  return (
    failure &&
    `Failed by the stop: ${showItems(run.items.idsOf(failure.item))} succeeds if there is none, but ` +
      `now "${failure.stage.name}" failed with ${summarize(failure.why)}\n` +
      'Close what its handler needs with shutdown.defer, which waits for the drain.'
  );
}

export function failuresInDrain({ stages, scope }: SweepRun): StageEvent[] {
  return stages.events.filter(
    ({ kind, state, why }) => kind === 'failed' && state === 'draining' && !scope.isRequest(why),
  );
}

/** Under `runJob`, such an error is a crash. */
function errorFault({ end, stages }: SweepRun): Finding {
  if (!end?.failure) return undefined;
  const { error } = end.failure;
  if ((error as Error | undefined)?.name === 'AbortError' || isDrainError(error)) return undefined;
  if (stages.stages.some(({ errors }) => errors.includes(error))) return undefined;
  if (stages.events.some(({ why }) => why === error)) return undefined;
  return (
    'Unhandled: the pipeline failed with an error that no stage reported.\n' +
    'If that is meant to happen, catch it.'
  );
}

function deadlineFault({ isHeldByMain, hasPipeline, end, deadline, stoppedAt }: SweepRun): Finding {
  if (!isHeldByMain || !hasPipeline || (end && end.frame <= stoppedAt)) return undefined;
  return (
    `Late: the pipeline had not ended by its deadline at ${deadline} ms, and no stage was at work.\n` +
    'Gate each source with takeUntil, and do slow work in a stage.'
  );
}

function leakFaults(run: SweepRun): Finding[] {
  const { isEndless, leakedHandles, leftTimers, leftSubscriptions, unhandled, rejection } = run;
  return [
    isEndless && `Endless: the run was still going after ${MAX_EVENTS_IN_ALL} events.`,
    leakedHandles.length > 0 &&
      `Leaked: the producer handle ${showSome(leakedHandles)} was never released, so the ` +
        'shutdown waited until its deadline.\nCall release() in a finally block, or gate what you feed.',
    leftTimers.length > 0 &&
      `Leaked: ${describeTimers(leftTimers)} outlived the shutdown.\n` +
        "Clear it, end its Observable with takeUntil(shutdown.requested$), or heed the handler's signal.",
    leftSubscriptions > 0 &&
      `Leaked: ${leftSubscriptions} subscription(s) through a probe outlived the shutdown.`,
    unhandled && `Unhandled: ${show(unhandled.error)}`,
    rejection &&
      `Unhandled: a promise rejected with ${summarize(rejection.error)}\n` +
        'That crashes a real process. Await the promise, or catch its error.',
  ];
}

function drainFault(run: SweepRun, items: Map<unknown, History>): Finding {
  // Only `drain: 'running'` and its like plan a hand-back that no error has caused.
  const planned = run.stages.events
    .filter(({ why }) => isPlanned(why) && why.needsTaker && why.reason === undefined)
    .filter((event) => isTaken(run, items, event))
    .flatMap(({ item }) => run.items.idsOf(item));
  const back = [...items.values()].filter(
    (item) => item.count('handed back', 'abandoned', 'nacked') > 0 && !planned.includes(item.id),
  );
  const what =
    back.length > 0
      ? `${showItems(back.map(({ id }) => id))} came back unfinished`
      : !run.report?.ok
        ? 'the report is not ok'
        : isDrainError(run.end?.failure?.error) && 'the pipeline was aborted';
  return what && [`Not drained: ${what}.`, ...hints.onUndrained(run)].join('\n');
}

export function describeTimers(timers: PendingTimer[]): string {
  const [{ type, delay = 0, createdAt }] = timers as [PendingTimer];
  const kind = type === 'Interval' ? 'an interval or RxJS timer' : 'a timeout';
  const others = timers.length > 1 ? ` and ${timers.length - 1} more` : '';
  return `${kind} of ${delay} ms (set at ${createdAt} ms)${others}`;
}
