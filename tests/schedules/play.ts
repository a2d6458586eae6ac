/*
 * Plays a scenario in three acts, each until no timer is left: the program with its events, a
 * request to stop, and an end by hand to whatever has no shutdown.
 */
import { microtasks, replace } from './clock.js';
import { withOwners } from './owners.js';
import { Queue } from './queue.js';
import type { ChainPlan, Scenario } from './scenario.js';
import { lanesOf, sourceFor } from './sources.js';
import { Streams, into, pacedBy } from './streams.js';
import { Supervisor } from './supervisor.js';
import { World, type Library } from './world.js';

const MAX_TURNS = 20_000;

/** @returns The promises that the library broke, the earliest first. */
export async function play(library: Library, scenario: Scenario, trace?: string[]) {
  const world = new World(library, withOwners(scenario), trace);
  const uninstall = world.clock.install();
  const unmute = replace(console, {
    warn: (text: string) => checkWarning(world, text),
    error() {},
  });
  process.on('unhandledRejection', world.unexpected);
  try {
    await perform(world);
    // Node tells of a rejection that nobody handles only once its tick queue is empty.
    await new Promise((resolve) => setImmediate(resolve));
  } finally {
    process.off('unhandledRejection', world.unexpected);
    unmute();
    uninstall();
  }
  return world.violations;
}

async function perform(world: World) {
  const { scenario, clock } = world;
  const root = new Supervisor(world, scenario.shutdown);
  const child = scenario.child ? new Supervisor(world, scenario.child, root) : root;
  const streams = new Streams(world, { root, child });
  const queue = scenario.queue && new Queue(world, scenario.queue, streams);
  Object.assign(world.actions, {
    request: () => root.shutdown.request(),
    force: () => root.force(),
    'request child': () => child.shutdown.request(),
    'force child': () => child.force(),
    steer: () => world.steps.shift()?.(),
    look() {
      root.look();
      queue?.look();
    },
  });
  world.auditors.push({
    atRest() {
      if (root.report && streams.haveEnded && !queue?.mayBeAlive) checkNoTimer(world);
    },
  });

  await act(world, () => {
    for (const event of scenario.events) {
      if ('at' in event) clock.after(event.at, () => world.act(event.action));
    }
    queue?.start();
    scenario.chains.forEach((chain, place) => {
      startChain(world, `chain ${place + 1}`, chain, streams, queue);
    });
  });
  await act(world, () => world.act('request'));
  await act(world, () => {
    while (!streams.haveEnded) world.act('unsubscribe first');
    if (queue?.mayBeAlive) world.act('abort');
  });
  for (const auditor of world.auditors) auditor.atEnd?.();
}

async function act(world: World, opening: () => void) {
  const { clock } = world;
  clock.after(0, opening);
  while (!clock.isIdle) {
    if (clock.turn >= MAX_TURNS) return world.broke('timer left', 'The timers never end');
    world.guard(() => clock.fireNext());
    await microtasks();
    if (clock.isAtRest) for (const auditor of world.auditors) auditor.atRest?.();
  }
}

function startChain(world: World, name: string, plan: ChainPlan, streams: Streams, queue?: Queue) {
  const target = plan.intoQueue && queue;
  const lanes = lanesOf(plan.source);
  const { first, addTo } = streams.stages(name, plan, lanes, { feedsQueue: !!target });
  const next = first ?? (target && [target.book]);
  if (!next) return;
  const results$ = addTo(sourceFor(world, plan, lanes, streams.owners[plan.owner ?? 'root'], next));
  if (!target) return streams.subscribe(name, plan, results$);
  const { book } = target;
  const fed$ = results$.pipe(
    pacedBy(first ? [book] : []),
    into(book, first ? { isPaced: true } : lanes),
  );
  streams.subscribe(name, plan, target.queue.feed(fed$));
}

/** A scenario can have two mistakes: a source that a request does not end, and an open claim. */
function checkWarning(world: World, text: string) {
  const { chains, queue, child } = world.scenario;
  const isUngated = ({ source, intoQueue, owner }: ChainPlan) =>
    source.ungated || (child && intoQueue && queue?.owner === 'child' && owner !== 'child');
  world.note('console', text);
  const worksByHand = /by hand|for await|"take"/.test(JSON.stringify(world.scenario));
  if (text.includes('UNSETTLED_JOB') && worksByHand && !world.isCalm) return;
  if (!text.includes('UNGATED_SOURCE') || !chains.some(isUngated)) world.broke('warning', text);
}

function checkNoTimer(world: World) {
  const [timer] = world.clock.libraryTimers;
  if (timer) world.broke('timer left', `All has ended, but a timer is set for ${timer.dueAt} ms`);
}
