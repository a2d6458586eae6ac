// The common shapes of a pipeline, each beside the peer that one would otherwise use for it.
import {
  both,
  fastqCallbacks,
  fastqPromises,
  rxDrain,
  rxDrainJobs,
  rxDrainPut,
  stockRxjs,
  using,
} from '../contenders.mjs';
import { BOUND, ITEMS, asyncItems, finished, handle } from '../work.mjs';

const pass = async (item) => item;
const serial = (rx, options) => rx.boundedConcatMap(handle, options);
const concurrent = (concurrency) => (rx, options) =>
  rx.boundedMergeMap(handle, { ...options, concurrency });
const threeOf = (rx, stage) => rx.pipe(stage(pass), stage(pass), stage(handle));
const observable = (rx) => (item) => rx.from(handle(item));

/** `pipeline` reads the generator itself, which is no slower than through `Readable.from`. */
const nodePipeline = using(
  () => import('node:stream'),
  ({ Writable, promises }) => {
    const write = (item, _, callback) => handle(item).then(callback, callback);
    const sink = new Writable({ objectMode: true, highWaterMark: BOUND, write });
    return promises.pipeline(asyncItems(), sink);
  },
);

/** One pipeline after another, as a server makes one for each request. */
const short = (load, pipeline) =>
  using(load, async (rx) => {
    for (let n = 0; n < ITEMS; n += 5)
      await finished(pipeline(rx, [n, n + 1, n + 2, n + 3, n + 4]));
  });

const peers = {
  'fastq callbacks, concurrency 1': fastqCallbacks(1),
  'fastq callbacks, concurrency 16': fastqCallbacks(16),
  "Node's pipeline": nodePipeline,
  'three stock concatMaps': stockRxjs(1, (rx) => threeOf(rx, rx.concatMap)),
  'stock concatMap of Observables': stockRxjs(1, (rx) => rx.concatMap(observable(rx))),
  'stock concatMap': stockRxjs(1),
  'from and concatMap': short(
    () => import('rxjs'),
    (rx, five) => rx.from(five).pipe(rx.concatMap(handle)),
  ),
  'fastq promises': fastqPromises(1),
};

export const shapes = [
  ['generator, concurrency 1', rxDrain(concurrent(1)), 'fastq callbacks, concurrency 1', 0.6],
  ['generator, concurrency 16', rxDrain(concurrent(16)), 'fastq callbacks, concurrency 16', 0.6],
  ['async generator', rxDrain(serial, asyncItems), "Node's pipeline", 0.8],
  [
    'three stages',
    rxDrain((rx, options) => threeOf(rx, (handler) => rx.boundedConcatMap(handler, options))),
    'three stock concatMaps',
    2.5,
  ],
  [
    'Observable handler',
    rxDrain((rx, options) => rx.boundedConcatMap(observable(rx), options)),
    'stock concatMap of Observables',
    1,
  ],
  ['boundedBuffer and concatMap', rxDrainJobs, 'stock concatMap', 0.9],
  [
    'pipelines of five items',
    short(both, (rx, five) => rx.pull(five).pipe(serial(rx, { capacity: BOUND }))),
    'from and concatMap',
    0.5,
  ],
  ['await queue.put()', rxDrainPut, 'fastq promises', 1.5],
];

export default {
  title: 'Each shape of pipeline, beside its peer',
  unit: 'millions of items a second',
  // A peer runs right after its shape, so that a change in the machine's speed affects both.
  cases: Object.fromEntries(
    shapes.flatMap(([name, run, peer]) => [
      [name, run],
      [peer, peers[peer]],
    ]),
  ),
  targets: shapes.map(([of, , to, atLeast]) => ({ of, to, atLeast })),
};
