/* Makes a seed's scenario. Numbers are small, so that buffers fill and moments coincide. */
import { Random } from './random.js';
import { ACTIONS, QUEUE_ACTIONS, WORK_KINDS } from './scenario.js';
import type * as Plan from './scenario.js';

const PHASES = ['traffic', 'requests', 'producers', 'consumers', 'consumers', 'resources'] as const;

export function generate(seed: number): Plan.Scenario {
  const random = new Random(seed);
  const hasQueue = random.flag(0.5);
  const chains = hasQueue ? random.pick([0, 0, 1, 1, 2]) : random.pick([1, 1, 1, 2]);
  const scenario = {
    salt: random.int(0, 999),
    shutdown: shutdown(random),
    child: random.maybe(0.25, () => shutdown(random)),
    queue: hasQueue && queue(random),
    chains: random.list(chains, chains, () => chain(random, hasQueue && random.flag(0.8))),
    events: random.list(0, 4, () => event(random, hasQueue)),
  };
  for (const chain of scenario.chains) dropRefusedCheckpoints(chain.stages, false);
  for (const consumer of scenario.queue?.consumers ?? []) {
    dropRefusedCheckpoints(consumer.stages, reorders({ ...scenario.queue, ...consumer }));
  }
  // Left to the odds of the other actions, these would seldom meet what they act on.
  const text = JSON.stringify(scenario);
  const add = (action: Plan.Action) =>
    scenario.events.push(...random.list(0, 2, () => ({ ...event(random, hasQueue), action })));
  if (text.includes('on steer')) add('steer');
  if (text.includes('submit')) add(random.pick(['cancel first', 'cancel last']));
  return scenario;
}

function reorders(plan: Plan.WorkerPlan & { latestBy?: string; prioritized?: true }) {
  const { concurrency, controls, ordered, retry, breaker, latestBy, prioritized } = plan;
  const isConcurrent = concurrency ?? controls?.some((control) => control.concurrency);
  return !!((isConcurrent && !ordered) || retry?.requeue || breaker || latestBy || prioritized);
}

/** The library refuses a checkpoint after a stage that may reorder items. */
function dropRefusedCheckpoints(stages: Plan.StagePlan[], isReordered: boolean) {
  for (const stage of stages) {
    const branches = [stage, ...(stage.siblings ?? [])];
    for (const branch of isReordered ? branches : []) branch.checkpoint = undefined;
    isReordered ||= branches.some(reorders);
  }
}

const shortMs = (random: Random) => random.pick([0, 1, 1, 2, 3, 5, 10]);
const gapsMs = (random: Random) => random.list(1, 7, () => random.pick([0, 0, 0, 1, 2, 5]));
const rate = (random: Random) => ({ limit: random.int(1, 3), perMs: random.int(1, 8) });
const owner = (random: Random) => random.pick(['root', 'root', 'child', undefined]);

function shutdown(random: Random): Plan.ShutdownPlan {
  return {
    graceMs: random.pick([0, 2, 5, 10, 20, 500]),
    cleanupMs: random.pick([0, 2, 6, 20]),
    phaseLimitsMs: random.maybe(0.2, () => ({ [random.pick(PHASES)]: shortMs(random) })),
    hooks: random.list(0, 1, () => ({ phase: random.pick(PHASES), ms: shortMs(random) })),
  };
}

function chain(random: Random, intoQueue: true | undefined): Plan.ChainPlan {
  const stages = intoQueue ? random.pick([0, 0, 1]) : random.pick([1, 1, 2, 2, 3]);
  return {
    source: {
      kind: random.pick(['iterable', 'iterable', 'async iterable', 'subject', 'burst']),
      gapsMs: gapsMs(random),
      end: random.maybe(0.25, () => random.pick(['error', 'never'])),
      ungated: random.flag(0.2),
      late: random.maybe(0.15, () => ({
        by: random.pick(['concat', 'retry']),
        ms: random.maybe(0.6, () => shortMs(random)),
      })),
      beside: random.maybe(0.12, () => ({
        kind: random.pick(['subject', 'subject', 'burst']),
        gapsMs: gapsMs(random),
      })),
    },
    ...stream(random, stages, intoQueue),
    intoQueue,
  };
}

function stream(random: Random, stages: number, intoQueue?: true): Plan.StreamPlan {
  return {
    stages: Array.from({ length: stages }, (_, place) => {
      const one = () => stage(random, !intoQueue && place === stages - 1);
      return { ...one(), siblings: random.maybe(0.12, () => random.list(1, 2, one)) };
    }),
    owner: owner(random),
    findsOwner: random.flag(0.4),
    spawned: random.flag(0.25),
    drainTimeoutMs: random.maybe(0.15, () => shortMs(random)),
  };
}

function buffer(random: Random): Plan.BufferPlan {
  return {
    capacity: random.int(1, 4),
    overflow: random.maybe(0.4, () => random.pick(['drop-newest', 'drop-oldest'])),
    maxBytes: random.maybe(0.2, () => random.int(3, 8)),
    latestBy: random.maybe(0.15, () => random.pick(['key', 'topic'])),
    handBack: random.maybe(0.3, () => random.pick(['slowly', 'in the report'])),
  };
}

function stage(random: Random, isLast: boolean): Plan.StagePlan {
  const operator = random.pick([
    ...(['concatMap', 'concatMap', 'mergeMap', 'mergeMap', 'mergeMap', 'batchMap'] as const),
    ...(['batchMap', 'buffer, run', 'buffer, run', 'buffer, by hand'] as const),
    ...(isLast ? (['for await'] as const) : []),
  ]);
  const bound = buffer(random);
  const plan = { operator, ...bound, ...worker(random) };
  if (operator === 'for await') return { operator, ...bound, work: plan.work };
  if (operator === 'mergeMap') return { ...plan, ...order(random, plan) };
  if (operator === 'batchMap') return { ...plan, ...batches(random, plan, bound.capacity) };
  if (operator === 'buffer, by hand') return { ...plan, breaker: undefined, retry: undefined };
  if (operator === 'buffer, run') {
    return {
      ...plan,
      breaker: undefined,
      retry: plan.retry && { ...plan.retry, requeue: undefined },
    };
  }
  const controls = plan.controls?.filter(({ concurrency }) => !concurrency);
  return { ...plan, concurrency: undefined, controls };
}

function worker(random: Random): Plan.WorkerPlan {
  const plain = {
    work: random.list(1, 3, () => work(random)),
    concurrency: random.maybe(0.6, () => random.int(2, 3)),
  };
  // A handler without policies takes a path of its own.
  if (random.flag(0.3)) return plain;
  const breaker = random.maybe(0.15, () => ({
    failures: random.int(1, 3),
    openMs: random.int(1, 6),
  }));
  return {
    ...plain,
    ...(breaker && { breaker, work: outage(random, plain.work) }),
    controls: random.maybe(0.3, () => random.list(1, 2, () => controls(random)).flat()),
    checkpoint: random.maybe(0.25, () => ({ ms: random.maybe(0.6, () => shortMs(random)) })),
    retry: random.maybe(0.4, () => ({
      attempts: random.int(1, 3),
      delayMs: shortMs(random),
      jitter: random.maybe(0.2, () => 0.5),
      refusesOddErrors: random.flag(0.3),
      firstDelayMs: random.maybe(0.25, () => shortMs(random)),
      requeue: random.flag(0.35),
      hasOnRetry: random.flag(0.4),
    })),
    timeoutMs: random.maybe(0.3, () => random.pick([1, 2, 3, 5, 10])),
    rate: random.maybe(0.2, () => rate(random)),
    deadLetter: random.maybe(breaker ? 0.85 : 0.5, () => ({
      ms: random.maybe(0.5, () => shortMs(random)),
      fails: random.flag(0.15),
    })),
  };
}

/** The breaker's model cannot tell when the library hears of an async iterable's end. */
function outage(random: Random, work: Plan.Work[]): Plan.Work[] {
  return work.map((each) => ({
    ...each,
    kind: each.kind === 'async iterable' ? 'promise' : each.kind,
    end: random.flag(0.7) ? 'error' : each.end,
  }));
}

function controls(random: Random): Plan.Control[] {
  const when = random.pick(['at first', 'on steer', random.int(0, 4), random.int(0, 12)]);
  switch (random.pick(['concurrency', 'rate', 'pause', 'until'])) {
    case 'concurrency':
      return [{ when, concurrency: random.int(1, 3) }];
    case 'rate':
      return [{ when, rate: rate(random) }];
    case 'until':
      return [{ when, until: true }];
    case 'pause':
      return [
        { when, paused: true },
        { when: random.pick(['on steer', random.int(0, 15), 15]), paused: false },
      ];
  }
}

const ordered = (random: Random, { retry, breaker }: Plan.WorkerPlan) =>
  random.flag(retry?.requeue || breaker ? 0 : 0.35);

const order = (random: Random, plan: Plan.WorkerPlan) => {
  const keyed = random.flag(0.35);
  const isResized = plan.controls?.some(({ concurrency }) => concurrency);
  return { keyed, ordered: keyed && isResized ? undefined : ordered(random, plan) };
};

const batches = (random: Random, plan: Plan.WorkerPlan, capacity: number) => ({
  batch: { size: random.int(1, capacity), lingerMs: random.maybe(0.6, () => shortMs(random)) },
  ordered: ordered(random, plan),
});

function work(random: Random): Plan.Work {
  const kind = random.pick([...WORK_KINDS, 'promise', 'promise', 'observable']);
  return {
    kind,
    results: random.pick([0, 1, 1, 1, 2, 3]),
    ms: random.maybe(0.65, () => shortMs(random)),
    cpuMs: random.maybe(0.1, () => random.pick([1, 4, 9, 20])),
    end: random.maybe(0.2, () => random.pick(['error', 'error', 'error', 'never'])),
    heedsSignal: random.flag(0.3),
    holdsUntilTeardown: kind === 'observable' ? random.flag(0.15) : undefined,
  };
}

function queue(random: Random): Plan.QueuePlan {
  const bound = buffer(random);
  const prioritized = bound.overflow === 'drop-oldest' ? undefined : random.flag(0.25);
  const consumers = random.pick([0, 1, 1, 1, 1, 2, 2, 2, 3]);
  return {
    ...bound,
    owner: owner(random),
    prioritized,
    maxWaiting: random.maybe(0.15, () => random.int(0, 2)),
    watched: random.flag(0.25),
    senders: random.list(1, 2, () => sender(random)),
    consumers: random.list(consumers, consumers, () => {
      const plan = consumer(random, bound.capacity);
      return prioritized ? { ...plan, ordered: undefined, keyed: undefined } : plan;
    }),
  };
}

function sender(random: Random): Plan.SenderPlan {
  const method = random.pick(['offer', 'put', 'put', 'put$', 'reserve', 'submit', 'submit$']);
  return {
    method,
    gapsMs: gapsMs(random),
    hasty: random.flag(method.startsWith('submit') ? 0.8 : 0.4),
    handle: random.maybe(0.3, () => random.pick(['released', 'released', 'released', 'leaked'])),
    givesUp: random.maybe(0.25, () => ({
      by: random.pick(['timeoutMs', 'signal']),
      ms: shortMs(random),
    })),
    permit: random.maybe(method === 'reserve' ? 0.7 : 0, () => ({
      ms: shortMs(random),
      unused: random.flag(0.25),
    })),
  };
}

function consumer(random: Random, capacity: number): Plan.ConsumerPlan {
  const method = random.pick(['consume', 'consume', 'consume', 'consume', 'take', 'for await']);
  const joinsAt = random.maybe(0.25, () => random.int(0, 15));
  if (method !== 'consume') {
    const givesUpMs = random.maybe(method === 'take' ? 0.3 : 0, () => shortMs(random));
    return { method, joinsAt, givesUpMs, work: worker(random).work, stages: [] };
  }
  const plan = worker(random);
  return {
    method,
    joinsAt,
    ...plan,
    ...(random.flag(0.25) ? batches(random, plan, capacity) : order(random, plan)),
    ...stream(random, random.pick([0, 0, 0, 1])),
  };
}

function event(random: Random, hasQueue: true | undefined): Plan.EventPlan {
  const action = random.pick(
    hasQueue && random.flag(0.55) ? QUEUE_ACTIONS : [...ACTIONS, 'request' as const],
  );
  if (random.flag(0.4)) return { action, at: random.int(0, random.pick([5, 15, 40])) };
  if (random.flag(0.25)) return { action, inside: 'any callback', nth: random.int(1, 15) };
  if (random.flag(0.33))
    return { action, inside: 'any callback of an action', nth: random.int(1, 3) };
  const inside = random.pick([
    ...(['handler', 'handler', 'handler', 'subscriber', 'subscriber', 'stream end'] as const),
    ...(['teardown', 'teardown', 'signal', 'source', 'onAbandon', 'onAbandon', 'hook'] as const),
    ...(['onDrop', 'deadLetter', 'retry.when', 'stats$', 'put$'] as const),
    ...(['onRetry', 'onCheckpoint', 'submit$'] as const),
  ]);
  return { action, inside, nth: random.pick([1, 1, 1, 2, 2, 3, 5]) };
}
