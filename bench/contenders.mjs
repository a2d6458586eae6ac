// Each contender reads the same generator, keeps at most BOUND items waiting, and runs the same
// async handler `concurrency` at a time. A library is loaded only in the process that measures it.
import { BOUND, finished, handle, items, throughput } from './work.mjs';

export const using = (load, work) => async () => {
  const loaded = await load();
  return throughput(() => work(loaded))();
};
let library = 'rx-drain';
/** Has this process measure another build. */
export const useLibrary = (path) => (library = path);
export const both = async () => ({ ...(await import('rxjs')), ...(await import(library)) });

export const bareLoop = (concurrency) =>
  throughput(() => {
    const source = items();
    const worker = async () => {
      for (const item of source) await handle(item);
    };
    return Promise.all(Array.from({ length: concurrency }, worker));
  });

/** The everyday form: gated, under a Shutdown. `operator` picks the stage. */
export const rxDrain = (operator, source = items) =>
  using(both, (rx) => {
    const shutdown = new rx.Shutdown();
    const stage = operator(rx, { capacity: BOUND, shutdown });
    return finished(rx.pull(source()).pipe(rx.takeUntil(shutdown.requested$), stage));
  });

export const rxDrainJobs = using(both, (rx) =>
  finished(
    rx.pull(items()).pipe(
      rx.boundedBuffer({ capacity: BOUND }),
      rx.concatMap((job) => job.run(handle)),
    ),
  ),
);

export const rxDrainPut = using(both, async ({ WorkQueue }) => {
  const queue = new WorkQueue({ capacity: BOUND });
  const consumed = finished(queue.consume(handle));
  for (const item of items()) await queue.put(item);
  queue.close();
  await consumed;
});

/** The bound is written by hand: each result lets one more item in. */
export const stockRxjs = (concurrency, operator = (rx) => rx.mergeMap(handle, concurrency)) =>
  using(
    () => import('rxjs'),
    (rx) =>
      new Promise((resolve, reject) => {
        const source = items();
        const input = new rx.Subject();
        const admit = () => {
          const { done, value } = source.next();
          if (done) input.complete();
          else input.next(value);
        };
        input.pipe(operator(rx)).subscribe({ next: admit, complete: resolve, error: reject });
        for (let i = 0; i < BOUND + concurrency; i++) admit();
      }),
  );

export const fastqCallbacks = (concurrency) =>
  using(
    () => import('fastq'),
    ({ default: fastq }) =>
      new Promise((resolve) => {
        const source = items();
        const queue = fastq((item, callback) => handle(item).then(callback, callback), concurrency);
        const admit = () => {
          const { done, value } = source.next();
          if (!done) queue.push(value, admit);
        };
        queue.drain = resolve;
        for (let i = 0; i < BOUND + concurrency; i++) admit();
      }),
  );

/** The producer waits for the oldest item in its window, which is cheaper than `length()`. */
export const fastqPromises = (concurrency) =>
  using(
    () => import('fastq'),
    async ({ default: fastq }) => {
      const queue = fastq.promise(handle, concurrency);
      const window = new Array(BOUND + concurrency);
      for (const item of items()) {
        const at = item % window.length;
        await window[at];
        window[at] = queue.push(item);
      }
      await queue.drained();
    },
  );

export const pQueue = (concurrency) =>
  using(
    () => import('p-queue'),
    async ({ default: PQueue }) => {
      const queue = new PQueue({ concurrency });
      for (const item of items()) {
        if (queue.size >= BOUND) await queue.onSizeLessThan(BOUND);
        queue.add(() => handle(item));
      }
      await queue.onIdle();
    },
  );

export const effectQueue = (concurrency) =>
  using(
    () => import('effect'),
    ({ Effect, Queue, Cause }) =>
      Effect.runPromise(
        Effect.gen(function* () {
          const queue = yield* Queue.bounded(BOUND);
          const producer = Effect.gen(function* () {
            for (const item of items()) yield* Queue.offer(queue, item);
            yield* Queue.end(queue);
          });
          const worker = Queue.take(queue).pipe(
            Effect.flatMap((item) => Effect.promise(() => handle(item))),
            Effect.forever({ disableYield: true }),
            Effect.catchIf(Cause.isDone, () => Effect.void),
          );
          const workers = Array.from({ length: concurrency }, () => worker);
          yield* Effect.all([producer, ...workers], { concurrency: 'unbounded', discard: true });
        }),
      ),
  );

/** A Writable handles one item at a time, so concurrency needs `forEach`. */
export const nodeStreams = (concurrency) =>
  using(
    () => import('node:stream'),
    ({ Readable, Writable, promises }) => {
      const source = Readable.from(items(), { highWaterMark: BOUND });
      if (concurrency > 1) return source.forEach(handle, { concurrency });
      const write = (item, _, callback) => handle(item).then(callback, callback);
      return promises.pipeline(source, new Writable({ objectMode: true, write }));
    },
  );

/** `pull` into `boundedMergeMap`, beside every peer. */
export const pipelineSuite = (concurrency) => ({
  title: `A pulled source into a bounded consumer, concurrency ${concurrency}`,
  unit: 'millions of items a second',
  cases: {
    'bare await loop': bareLoop(concurrency),
    'rx-drain': rxDrain((rx, options) => rx.boundedMergeMap(handle, { ...options, concurrency })),
    'fastq callbacks': fastqCallbacks(concurrency),
    'fastq promises': fastqPromises(concurrency),
    'stock RxJS': stockRxjs(concurrency),
    'Node streams': nodeStreams(concurrency),
    'Effect Queue': effectQueue(concurrency),
    'p-queue': pQueue(concurrency),
  },
  targets: [{ of: 'rx-drain', to: 'stock RxJS', atLeast: 4 }],
});
