// Each feature through each interface that takes it, in one long pipeline and in many short ones.
// It has no peers: it shows which combination costs far more than its neighbours.
import { both } from '../contenders.mjs';
import { finished, handle, time } from '../work.mjs';

const SIZES = { long: [210_000, 210_000], short: [42_000, 7] };
const ignore = () => {};

/** The options of the buffer, and those of its consumer. */
const features = {
  none: () => [{}, {}],
  shutdown: (rx) => [{ shutdown: new rx.Shutdown() }, {}],
  maxBytes: () => [{ maxBytes: 4_000, sizeOf: ({ id }) => id % 90 }, {}],
  latestBy: () => [{ latestBy: ({ id }) => id }, {}],
  group: () => [{ group: ({ id }) => id % 37 }, { groupConcurrency: 2 }],
  priority: () => [{ priority: ({ id }) => id % 11 }, {}],
  capture: () => [{ capture: () => (run) => run() }, {}],
  ordered: () => [{}, { ordered: true }],
  key: () => [{}, { key: ({ id }) => id % 37 }],
  retry: () => [{}, { retry: { attempts: 3 }, deadLetter: ignore }],
  breaker: () => [{}, { breaker: { failures: 5, openMs: 1_000 } }],
  timeoutMs: () => [{}, { timeoutMs: 60_000 }],
  rate: () => [{}, { rate: { limit: 1e9, perMs: 50 } }],
  'weighted rate': () => [{}, { rate: { limit: 1e9, perMs: 50, cost: () => 3 } }],
  RateLimit: (rx) => [{}, { rate: new rx.RateLimit({ limit: 1e9, perMs: 50 }) }],
  paused$: (rx) => [{}, { paused$: new rx.BehaviorSubject(false) }],
  concurrency$: (rx) => [{}, { concurrency$: new rx.BehaviorSubject(6) }],
  onCheckpoint: () => [{}, { onCheckpoint: ignore }],
};

const work = ({ id }) => handle(id);
const workAll = async (rows) => rows.forEach(work);

const queued = (send) => async (rx, rows, buffer, consumer) => {
  const queue = new rx.WorkQueue(buffer);
  const consumed = finished(queue.consume(work, consumer));
  await send(queue, rows);
  queue.close();
  await consumed;
};

const piped = (stage) => (rx, rows, buffer, consumer) =>
  finished(rx.pull(rows).pipe(stage(rx, { ...buffer, ...consumer })));

const QUEUE_ONLY = ['priority', 'capture'];

/** How to run each, and the features that it refuses. */
const interfaces = {
  boundedMergeMap: [piped((rx, options) => rx.boundedMergeMap(work, options)), QUEUE_ONLY],
  boundedBatchMap: [
    piped((rx, options) => rx.boundedBatchMap(workAll, { ...options, size: 20 })),
    [...QUEUE_ONLY, 'key'],
  ],
  boundedBuffer: [
    piped((rx, options) =>
      rx.pipe(
        rx.boundedBuffer(options),
        rx.mergeMap((job) => job.run(work)),
      ),
    ),
    [...QUEUE_ONLY, 'key', 'ordered', 'breaker'],
  ],
  put: [
    queued(async (queue, rows) => {
      for (const row of rows) await queue.put(row);
    }),
    [],
  ],
  submit: [
    queued((queue, rows) => {
      const caller = async () => {
        for (const row of rows) await queue.submit(row);
      };
      return Promise.all(Array.from({ length: 7 }, caller));
    }),
    [],
  ],
};

function* rowsFrom(first, count) {
  for (let id = first; id < first + count; id++) yield { id };
}

const caseOf = (run, feature, [count, each]) =>
  async function nanoseconds() {
    const rx = await both();
    const [buffer, consumer] = feature(rx);
    const elapsed = await time(async () => {
      for (let first = 0; first < count; first += each) {
        await run(rx, rowsFrom(first, each), buffer, { concurrency: 6, ...consumer });
      }
    }, count);
    return (elapsed * 1e6) / count;
  };

export default {
  title: 'Each feature through each interface',
  unit: 'nanoseconds an item',
  optIn: true,
  rounds: 1,
  cases: Object.fromEntries(
    Object.entries(interfaces).flatMap(([through, [run, refused]]) =>
      Object.entries(features)
        .filter(([name]) => !refused.includes(name))
        .flatMap(([name, feature]) =>
          Object.entries(SIZES).map(([length, size]) => [
            `${through}, ${name}, ${length}`,
            caseOf(run, feature, size),
          ]),
        ),
    ),
  ),
};
