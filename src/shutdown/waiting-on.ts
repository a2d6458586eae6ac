import { PHASES, type Phase } from './phases.js';
import { printable, titleOf } from '../support/printable.js';
import type { ShutdownSnapshot, StageSnapshot } from './snapshot.js';

const MAX_LINES = 10;
const REASONS: Record<string, string> = {
  rate: 'its rate',
  hold: 'a hold on its rate',
  group: "a group's limit",
  'next-stage': 'the next stage',
};

/** What holds a shutdown in its current phase, in a few printable lines, for the log and for `top`. */
export function waitingOn({ state, phase, stages, open }: ShutdownSnapshot): string[] {
  const isDue = (own: Phase): boolean =>
    state === 'aborting' || (phase !== null && PHASES.indexOf(own) <= PHASES.indexOf(phase));
  // The list is cut short, and an empty stage is often only waiting for a busy one.
  const busiestFirst = [...stages].sort((a, b) => b.queued + b.running - a.queued - a.running);
  return abridge(
    [
      ...(isDue('consumers') ? busiestFirst.map(describeStage) : []),
      ...open.filter((work) => isDue(work.phase)).map(({ kind, name }) => titleOf(kind, name)),
    ].map(printable),
  );
}

/** Counts equal lines, and cuts a long list short. */
export function abridge(lines: string[]): string[] {
  const counts = new Map<string, number>();
  for (const line of lines) counts.set(line, (counts.get(line) ?? 0) + 1);
  const kept = [...counts].slice(0, MAX_LINES);
  const rest = kept.reduce((left, [, count]) => left - count, lines.length);
  return [
    ...kept.map(([line, count]) => (count > 1 ? `${line} (${count} times)` : line)),
    ...(rest > 0 ? [`and ${rest} more`] : []),
  ];
}

function describeStage(stage: StageSnapshot): string {
  const { name, queued, running, runningMs, producers, openPermits } = stage;
  const title = titleOf('stage', name);
  if (queued + running + producers.length + openPermits === 0) {
    return `${title}: empty, but its source or onAbandon has not ended`;
  }
  const longestMs = runningMs.reduce((a, b) => Math.max(a, b), 0);
  const longest = longestMs > 0 ? ` (longest ${longestMs} ms)` : '';
  const permits = openPermits > 0 ? `, open permits: ${openPermits}` : '';
  const handles = producers.length > 0 ? `, open producers: ${abridge(producers).join(', ')}` : '';
  const holds = describeHolds(stage)
    .map((hold) => `, ${hold}`)
    .join('');
  return `${title}: ${queued} queued, ${running} running${longest}${holds}${permits}${handles}`;
}

/** What keeps a stage from getting on with its items. */
export function describeHolds(
  stage: Pick<StageSnapshot, 'backingOff' | 'unsettled' | 'paused' | 'breakerOpen' | 'waitingFor'>,
): string[] {
  return [
    ...(stage.backingOff ? [`${stage.backingOff} backing off`] : []),
    ...(stage.unsettled ? [`${stage.unsettled} not settled`] : []),
    ...(stage.paused ? ['paused'] : []),
    ...(stage.breakerOpen ? ['breaker open'] : []),
    ...(stage.waitingFor ?? []).map((reason) => `waiting for ${REASONS[reason] ?? reason}`),
  ];
}
