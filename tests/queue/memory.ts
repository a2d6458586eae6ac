// Prints the heap's growth, in MB, over the named workload. Run with --expose-gc.
import { setImmediate } from 'node:timers/promises';
import { WorkQueue } from 'rx-drain';

Error.stackTraceLimit = 0;
const queue = new WorkQueue({ capacity: 1 });
const claim = () => (queue.offer(0), queue.take());

async function growthOver(work) {
  const heap = () => (globalThis.gc(), process.memoryUsage().heapUsed / 2 ** 20);
  const before = heap();
  await work();
  return heap() - before;
}

async function putMany(count) {
  for (let item = 0; item < count; item++) {
    queue.put({ item }).catch(() => {});
    if (item % 1_000 === 0) await setImmediate();
  }
}

/** In this order, each failed claim's slot was once the spare below the previous one's. */
async function failMany(count) {
  for (let round = 0; round < count; round++) {
    const [failing, other] = [await claim(), await claim()];
    failing.fail(new Array(500).fill(round));
    (await claim()).done();
    other.done();
  }
}

const workloads = {
  async puts() {
    await putMany(20_000);
    return growthOver(() => putMany(980_000));
  },
  async consumers() {
    const backlog = new WorkQueue({ capacity: 1_000 });
    while (backlog.offer(0) === 'accepted');
    const rate = { limit: 1, perMs: 1_000, cost: () => 1 };
    const come = async (count) => {
      while (count-- > 0)
        backlog
          .consume(() => {}, { rate })
          .subscribe()
          .unsubscribe();
    };
    await come(20);
    const growth = await growthOver(() => come(60));
    backlog.abort();
    return growth;
  },
  async failures() {
    for (const job of [await claim(), await claim(), await claim()]) job.done();
    const long = await claim();
    // The first hundred are kept for the report.
    await failMany(100);
    const growth = await growthOver(() => failMany(5_000));
    long.done();
    return growth;
  },
};

workloads[process.argv[2]]().then((growth) => {
  console.log(JSON.stringify({ growth, ...queue.stats() }));
});
