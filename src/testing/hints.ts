/* Each hint states a fact of the run, such as where an item was last, and says what to change. */
import type { Stage } from '../engine/stage.js';
import type { Problem } from '../shutdown/report.js';
import { DrainTimeoutError, ItemsHeldError, isDrainError, isPlanned } from '../support/errors.js';
import { summarize } from '../support/printable.js';
import type { History } from './item-log.js';
import { showItems, showSome } from './show.js';
import type { Caller } from './spy.js';
import type { StageEvent } from './stage-log.js';
import type { SweepRun } from './sweep-run.js';

export const ON_UNKNOWN =
  'Give the probes a function that returns the id, or call probe.finish(id) in the handler.';
export const ON_SECOND_ANSWER = 'Answer in one place. After withAck, no handler answers.';
const ON_BROADCAST =
  'Each branch of a broadcast must finish its item once. To tell them apart, probe inside each.';
const ON_COUNT = `No result was an item, so results were counted, oldest first. ${ON_UNKNOWN}`;

const nameOf = (id: unknown): string => showItems([id]).replace('item', 'Item');

export function onLoss(run: SweepRun, item: History, all: History[]): string {
  const { hasCopies, isCounted } = run.items;
  const unread = all.filter((each) => each.count('entered', 'finished') === 0 && each.events[0]);
  const ids = showSome(unread.map(({ id }) => id));
  return [
    ids && `A stage gave up ${ids}, with no known id. If they are the same, set idOf.`,
    causeOfLoss(run, item) ?? (!ids && placeBeforeStages(run, item)),
    hasCopies && ON_BROADCAST,
    isCounted && ON_COUNT,
  ]
    .filter(Boolean)
    .join('\n');
}

function causeOfLoss(run: SweepRun, item: History): string | undefined {
  const { stages, strayStages, stoppedAt } = run;
  const { problems = [], stages: reports = [] } = run.report ?? {};
  const name = nameOf(item.id);
  const last = stages.eventsOf(item.id).at(-1);
  const stray =
    last && last.frame > stoppedAt && !stages.hasJoined(last.stage) ? last.stage : strayStages[0];
  const held = problems.find(({ error }) => error instanceof ItemsHeldError);
  const late = item.firstAfterEnd('finished', 'handed back');
  const stage = `"${last?.stage.name}"`;
  if (last?.kind === 'full') {
    return `${stage} was full, and refused it. Heed what offer returns, await put, or pace the source with pull.`;
  }
  if (last?.kind === 'closed') {
    return (
      `${stage} had closed, and refused it. Confirm an item only once it is accepted. To send during ` +
      'a drain, hold a queue.producer(name) handle, and close only with { afterProducers: true }.'
    );
  }
  if (last?.kind === 'dropped') {
    return last.why === undefined
      ? `${stage} dropped it at an overflow. Raise capacity, or hand it back in onDrop.`
      : `${stage} dropped it: ${summarize(last.why)} Let the drain finish it, or hand it back.`;
  }
  if (stray) return onStrayStage(stray);
  if (held) return onProblem(held);
  if (late) {
    const when = `only after the shutdown had ended, at ${late.frame} ms, when the process is gone`;
    if (late.kind === 'finished') return `${name} finished ${when}.\n${onUnawaited(late.caller)}`;
    return `${name} came back ${when}. Return the promise from onAbandon or onUnsent, or raise cleanupMs.`;
  }
  const failed = problems.find(({ state }) => state === 'failed');
  if (failed) return onProblem(failed);
  if (last?.kind === 'completed') {
    return (
      `${stage} completed it, so its handler returns early, hides an error or keeps the item; flush ` +
      'what it keeps in shutdown.defer. If it only emits nothing, call probe.finish(id) there.'
    );
  }
  if (last)
    return `${stage} had ${last.kind} it, and nothing took it back. Give that an onAbandon.`;
  const reader = reports.find(({ abandonedItems }) =>
    abandonedItems.some((each) => run.items.idsOf(each.item).includes(item.id)),
  );
  if (!reader) return undefined;
  const fact = `"${reader.name}" had read it when its stream ended.`;
  return ungatedOf(run) ? fact : `${fact} ${onLateGate(run) ?? 'Give pull an onUnsent.'}`;
}

/** The engine's warning of a source with no gate. It is a fault of its own, and explains others. */
export function ungatedOf({ report }: SweepRun): string | undefined {
  return report?.warnings?.find(({ code }) => code === 'UNGATED_SOURCE')?.message;
}

function onLateGate({ stages: { abortedByRequest: stage } }: SweepRun): string | undefined {
  return (
    stage &&
    `"${stage.name}" ended at the request, as a later takeUntil makes it do. Put takeUntil directly after the source instead.`
  );
}

function placeBeforeStages(run: SweepRun, { id }: History): string {
  const { events } = run.stages;
  if (events.length > 0 && !events.some(({ item }) => run.items.knownIdsOf(item).length > 0)) {
    return 'No item in a stage had a known id. To see where this one went, set idOf.';
  }
  return `${nameOf(id)} never reached a stage. ${whatKept(run, id)}`;
}

function whatKept({ items, report }: SweepRun, id: unknown): string {
  const source = report?.problems.find(({ kind }) => kind === 'source');
  if (source) {
    return `"${source.name}" was still reading. End a slow read with the signal that pull gives.`;
  }
  if (items.enteredInStop.has(id) && !items.mayHold) {
    return 'It entered after the request, and a filter or the gate threw it away. Stop the source itself, with takeUntil directly after it.';
  }
  return (
    'A stock operator before the gate, such as bufferCount or mergeMap, had kept it. Put takeUntil ' +
    'directly after the source, or use a stage, such as boundedConcatMap or boundedBatchMap.'
  );
}

export function onUnawaited(caller: Caller | undefined): string {
  if (caller?.kind === 'emission') {
    return `An operator after "${caller.name}" started that work, and nothing waits for a promise in finalize, a tap or a subscribe. Move it into a stage or shutdown.defer.`;
  }
  if (caller && caller.kind !== 'task') {
    const { kind, name } = caller;
    const who = kind === 'handler' || kind === 'onAbandon' ? `${kind} of` : kind;
    return `The ${who} "${name}" started that work, and did not wait for it. Await it, or return it.`;
  }
  return (
    'No handler started that work, and nothing waits for a promise in finalize, a tap or a subscribe. ' +
    'Have main return or await it, or move it into a stage, shutdown.spawn or shutdown.defer.'
  );
}

export function onStrayStage({ name, supervisor }: Stage<unknown>): string {
  return supervisor
    ? `"${name}" had joined another Shutdown, and still held items. Make that with shutdown.child(name).`
    : `"${name}" had not joined the shutdown, and still held items. Return or spawn its pipeline, or give it the shutdown option.`;
}

export function onProblem({ kind, name, state, error }: Problem): string {
  if (error instanceof ItemsHeldError) return `The place is ${name}. ${error.message}`;
  const order =
    kind === 'resource' ? ' Resources close in reverse order: defer first what others need.' : '';
  const what = state === 'failed' ? `failed with ${summarize(error)}` : 'had not ended.';
  return `The ${kind} "${name}" ${what}${order}`;
}

export function onAbandoned({ scope }: SweepRun, { stage, why }: StageEvent): string {
  const name = `"${stage.name}"`;
  if (scope.isRequest(why)) {
    return `The handler of ${name} gave up at requestedSignal. Pass the handler's own signal, which lets a drain finish.`;
  }
  if (why instanceof DrainTimeoutError) {
    return `${name} met a limit of ${why.limitMs} ms. Raise that of drainTimeout, phaseLimitsMs or graceMs.`;
  }
  if (!isDrainError(why)) return `${name} stopped at ${summarize(why)}`;
  if (why.message.includes(`${name} was aborted`)) {
    return `${name} was aborted. Leave it to the shutdown, or call close(), which drains.`;
  }
  return `${name} was unsubscribed, as by a later takeUntil or a break, and could not drain. Put takeUntil directly after the source instead.`;
}

export function onDouble({ items }: SweepRun, { events }: History): string {
  const caller = events.findLast(({ kind }) => kind === 'finished')?.caller;
  if (items.hasCopies) return ON_BROADCAST;
  return caller?.isRetry
    ? `"${caller.name}" tried it again after it had finished. Give the step that fails a stage of its own.`
    : 'No stage repeated it, so a stock retry or a second subscription did. Repeat only what has failed.';
}

export function onEarlyAck({ events }: History, byWithAck: number | undefined): string {
  const ackedAt = byWithAck ?? events.find(({ kind }) => kind === 'acked')?.frame;
  const finished = events.find(({ kind }) => kind === 'finished');
  const fact = `It was acknowledged at ${ackedAt} ms, and ${finished ? `finished at ${finished.frame} ms` : 'never finished'}.`;
  return byWithAck === undefined
    ? `${fact} Acknowledge only after success, or leave the answers to withAck.`
    : `${fact} Have each handler wait for its work, and put acknowledge() only after the last that matters.`;
}

export function onNoAnswer(item: History): string {
  if (item.firstAfterEnd('acked', 'nacked')) {
    return 'Its answer came only after the shutdown had ended. Return or await the promise of each answer.';
  }
  return item.count('finished') > 0
    ? 'It finished, but no ack followed. Answer on every path, or leave that to withAck.'
    : 'It was not finished, and no nack gave it back. Use withAck, with a nack that tells the broker.';
}

export function onUndrained(run: SweepRun): string[] {
  const { problems = [] } = run.report ?? {};
  if (ungatedOf(run)) return [];
  if (run.deadlineHints.length > 0) return run.deadlineHints;
  const abandoned = run.stages.events.find(
    ({ kind, why }) => kind === 'abandoned' && !isPlanned(why),
  );
  const hint = abandoned ? onAbandoned(run, abandoned) : onLateGate(run);
  return hint ? [hint] : problems.slice(0, 1).map(onProblem);
}
