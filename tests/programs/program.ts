/* What a program can be, and the odds of each part. It is plain data, so it can be printed. */
import { Random } from '../schedules/random.js';

export type Program = ReturnType<typeof generate>;
export type Step = Operator | Stage;
export type Operator = ReturnType<typeof operator>;
export type Stage = ReturnType<typeof stage>;

const PLAIN = ['map', 'tap', 'filter', 'expand', 'take', 'catchError'] as const;
const ACTING = ['tap requests', 'map requests', 'tap throws', 'map throws'] as const;
const HOLDING = [
  ...['concatMap', 'mergeMap', 'delay', 'observeOn'],
  ...['bufferCount', 'bufferTime', 'debounceTime'],
] as const;

export const isStage = (step: Step): step is Stage => 'stage' in step;
export const isHolding = (step: Step) => !isStage(step) && HOLDING.some((op) => op === step.op);

export function generate(seed: number) {
  const random = new Random(seed);
  const operators = () => random.list(0, random.pick([0, 1, 2, 3]), () => operator(random));
  const stages = random.list(1, 3, () => [...operators(), stage(random)]);
  return {
    source: source(random),
    steps: [...stages.flat(), ...operators()] as Step[],
    /** The pipeline is merged with a stream that never ends. */
    neighbour: random.flag(0.1),
    byHand: random.flag(0.5),
    graceMs: random.pick([undefined, 20_000, 20_000, 0, 5, 30]),
    requestAt: random.pick([0, 10, 40, 100, 3_000]) * random.pick([0.3, 0.5, 1]),
    /** How long after `requestAt` the stop is forced. At 0, there is no request first. */
    forceAfter: random.maybe(0.2, () => random.pick([0, 0, 3, 20])),
  };
}

function source(random: Random) {
  return {
    kind: random.pick(['sync pull', 'async pull', 'subject', 'queue']),
    count: random.int(1, 12),
    /** The time between items, or that a queue's handler takes. */
    ms: random.pick([0, 1, 5, 10]),
    ending: random.pick([undefined, undefined, undefined, 'stays open', 'fails']),
    onUnsent: random.flag(0.5),
    ...options(random),
  };
}

/** `n` is a size, or says on which of its values the operator acts. */
function operator(random: Random) {
  const op = random.pick([...PLAIN, 'expand', ...ACTING, ...HOLDING]);
  const n = op === 'expand' ? random.pick([0, 2, 5, 20]) : random.int(1, 4);
  return { op, n, ms: random.pick([0, 1, 5, 20]) };
}

function stage(random: Random) {
  return {
    stage: random.pick(['concat', 'merge', 'batch']),
    /** The concurrency of a merge, or the size of a batch. */
    n: random.int(1, 4),
    handler: random.pick(['promise', 'abortable promise', 'observable', 'array']),
    ms: random.pick([0, 1, 5, 20]),
    failsOn: random.maybe(0.12, () => random.int(1, 5)),
    ...options(random),
  };
}

/** Which options are given. */
function options(random: Random) {
  const chance = random.pick([0, 0.5, 0.5, 0.9]);
  return {
    shutdown: random.flag(chance),
    named: random.flag(chance),
    capacity: random.maybe(chance, () => random.int(1, 4)),
    onAbandon: random.flag(chance),
    onDrop: random.flag(chance / 2),
  };
}
