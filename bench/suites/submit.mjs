import { BOUND, finished, handle, items, throughput } from '../work.mjs';

/** Each of BOUND callers waits for the result of one item before it sends the next. */
function callers(submit) {
  const source = items();
  const caller = async () => {
    for (const item of source) await submit(item);
  };
  return Promise.all(Array.from({ length: BOUND }, caller));
}

async function rxDrain() {
  const { WorkQueue } = await import('rx-drain');
  return throughput(async () => {
    const queue = new WorkQueue({ capacity: BOUND });
    const consumed = finished(queue.consume(handle));
    await callers((item) => queue.submit(item));
    queue.close();
    await consumed;
  })();
}

async function fastqPromises() {
  const { default: fastq } = await import('fastq');
  const queue = fastq.promise(handle, 1);
  return throughput(() => callers((item) => queue.push(item)))();
}

async function pQueue() {
  const { default: PQueue } = await import('p-queue');
  const queue = new PQueue({ concurrency: 1 });
  return throughput(() => callers((item) => queue.add(() => handle(item))))();
}

export default {
  title: 'Callers that await the result of each item, 1,024 at a time',
  unit: 'millions of items a second',
  cases: { 'await queue.submit()': rxDrain, 'fastq promises': fastqPromises, 'p-queue': pQueue },
  targets: [
    { of: 'await queue.submit()', to: 'fastq promises', atLeast: 1 },
    { of: 'await queue.submit()', to: 'p-queue', atLeast: 4 },
  ],
};
