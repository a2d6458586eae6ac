// Random pipelines of stages and stock operators give each item one answer, and never too early.
import fc from 'fast-check';
import * as rx from 'rxjs';
import * as drain from 'rx-drain';
import { record, sleep } from '../../marble-tests/helpers';
import { range } from '../compose/helpers';
import { useStops } from '../defaults/helpers';

const { tick } = useStops();
const boom = new Error('boom');
const RUNS = Number(process.env.ACK_RUNS ?? 400);

/** A part is named by its path from its root, such as "3.0.1". */
const rootOf = (part) => part.split('.')[0];
const hash = (part, salt) =>
  [...part].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9_973, salt);
const childrenOf = (part, salt) => range(hash(part, salt) % 3).map((at) => `${part}.${at}`);
const fails = (part, salt) => salt % 3 === 0 && hash(part, salt) % 11 === 0;

/** Each step is an operator, and a model of what it makes of one part. */
function stepsOf(salt, work) {
  const same = (part) => [part];
  const split = (part) => childrenOf(part, salt);
  const checked = (make) => (part) => (fails(part, salt) ? [boom] : make(part));
  const kept = (part) => hash(part, salt) % 4 > 0;
  const slowly = (make) => (input) =>
    rx.from(work([input].flat(), salt)).pipe(rx.mergeMap(() => [input].flat().flatMap(make)));
  const options = { capacity: 1 + (salt % 4) };
  const merge = { ...options, concurrency: 3, ordered: salt % 2 === 0 };
  const batch = { size: 1 + (salt % 5), lingerMs: salt % 7 };
  const stage = (make) => drain.boundedConcatMap(slowly(make), options);
  const running = rx.concatMap((job) => job.run(slowly(split)));
  const later = (part) => rx.timer(1).pipe(rx.map(() => part));
  return {
    concat: [stage(same), checked(same)],
    split: [stage(split), checked(split)],
    merge: [drain.boundedMergeMap(slowly(split), merge), checked(split)],
    batch: [drain.boundedBatchMap(slowly(same), batch), checked(same)],
    jobs: [rx.pipe(drain.boundedBuffer(options), running), checked(split)],
    broadcast: [drain.broadcast(stage(same), stage(split)), checked((p) => [p, ...split(p)])],
    map: [rx.map((part) => `${part}.m`), (part) => [`${part}.m`]],
    tap: [rx.tap(() => {}), same],
    filter: [rx.filter(kept), (part) => [part].filter(kept)],
    mergeMap: [rx.mergeMap(split), split],
    concatMap: [rx.concatMap(split), split],
    retry: [rx.retry(0), same],
    finalize: [rx.finalize(() => {}), same],
    // These hold items.
    delay: [rx.delay(1), same],
    sometimesLater: [rx.concatMap((part) => (kept(part) ? [part] : later(part))), same],
    nowAndLater: [rx.mergeMap((part) => later(part).pipe(rx.startWith(part))), (p) => [p, p]],
    bufferCount: [rx.pipe(rx.bufferCount(2), rx.mergeAll()), same],
    bufferTime: [rx.pipe(rx.bufferTime(3), rx.mergeAll()), same],
    observeOn: [rx.observeOn(rx.asyncScheduler), same],
  };
}

const KINDS = Object.keys(stepsOf(0, undefined));
const HOLDING = KINDS.slice(KINDS.indexOf('delay'));
const kind = fc.oneof(
  { weight: 12, arbitrary: fc.constantFrom(...KINDS.slice(0, -HOLDING.length)) },
  { weight: 1, arbitrary: fc.constantFrom(...HOLDING) },
);
const STAGES = KINDS.slice(0, KINDS.indexOf('map'));
const scenario = fc.record({
  steps: fc
    .array(fc.tuple(kind, fc.nat(99)), { minLength: 1, maxLength: 5 })
    .filter((steps) => steps.some(([name]) => STAGES.includes(name))),
  stop: fc.option(fc.record({ atMs: fc.nat(30), graceMs: fc.nat(30) }), { freq: 2 }),
});

async function play({ steps: chosen, stop }) {
  const shutdown = new drain.Shutdown({ graceMs: stop?.graceMs ?? 1_000, cleanupMs: 100 });
  const answers = new Map(); // by root
  const faults = [];
  const see = (part) => answers.get(rootOf(part)) === 'ack' && faults.push(`${part} came late`);
  const work = async (parts, salt) => {
    parts.forEach(see);
    await sleep(hash(parts[0], salt) % 4);
    parts.forEach(see);
    if (parts.some((part) => fails(part, salt))) throw boom;
  };
  const steps = chosen.map(([name, salt]) => stepsOf(salt, work)[name]);
  const leavesOf = (root) =>
    steps.reduce((all, [, make]) => all.flatMap((p) => (p === boom ? [p] : make(p))), [root]);
  const [sent, written] = [[], []];
  const answer = (kind) => (root) => {
    if (answers.has(root)) faults.push(`${root} was answered twice`);
    answers.set(root, kind);
    const own = written.filter((part) => rootOf(part) === root).sort();
    if (kind === 'ack' && `${own}` !== `${leavesOf(root).sort()}`)
      faults.push(`${root} is not done`);
    return sleep(1);
  };
  const result = record(
    drain.pull(range(12).map(String)).pipe(
      rx.takeUntil(shutdown.requested$),
      rx.tap((root) => sent.push(root)),
      drain.withAck({ ack: answer('ack'), nack: answer('nack') }),
      ...(steps.map(([operator]) => operator) as []),
      rx.tap((part) => (see(part), written.push(part))),
    ),
  );
  if (stop) setTimeout(() => shutdown.request(), stop.atMs);
  await tick(5_000);
  shutdown.request();
  await tick(2_000);

  expect(faults).toEqual([]);
  expect([...answers.keys()].sort()).toEqual(sent.toSorted());
  const has = (kinds) => chosen.some(([name]) => kinds.includes(name));
  // observeOn delays the refusal too, and the item that it still passes on may fail first.
  const ends = [
    'complete',
    stop && 'DRAIN_TIMEOUT',
    has(HOLDING) && 'UNTRACKED_ITEM',
    has(['observeOn']) && boom,
  ];
  expect(ends.filter(Boolean)).toContain(result.end?.code ?? result.end);
  if (result.end !== 'complete') return;
  if (!stop) expect(sent).toHaveLength(12);
  // In a batch, an item may fail for the fault of another.
  const good = has(['batch']) ? [] : sent.filter((root) => !leavesOf(root).includes(boom));
  expect(good.filter((root) => answers.get(root) !== 'ack')).toEqual([]);
}

test('each item has one answer, after its last descendant, or else is refused', async () => {
  await fc.assert(fc.asyncProperty(scenario, play), { seed: 1, numRuns: RUNS });
}, 600_000);
