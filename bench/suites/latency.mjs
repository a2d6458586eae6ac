import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown, boundedMergeMap, pull } from 'rx-drain';
import { BOUND, handle, items } from '../work.mjs';

const TRIES = 20;
/** No more tries begin after this, so that a starved event loop still gives a figure. */
const PATIENCE_MS = 10_000;

async function compute() {
  for (const end = performance.now() + 0.5; performance.now() < end;);
}

/** The worst delay that `probe` sees while endless, always-ready pipelines run. */
const worstUnderLoad =
  (probe, { stages, handler, ...options }) =>
  async () => {
    const shutdown = new Shutdown();
    for (let i = 0; i < stages; i++) {
      const stage = boundedMergeMap(handler, { ...options, name: `stage ${i}`, shutdown });
      shutdown.spawn(`pipeline ${i}`, () => pull(items(Infinity)).pipe(stage));
    }
    // The load is measured, not the start of the pipelines.
    await sleep(1);
    const completed = () => shutdown.snapshot().totals.completed;
    const before = completed();
    const delays = [];
    const end = performance.now() + PATIENCE_MS;
    while (delays.length < TRIES && performance.now() < end) delays.push(await probe());
    assert.ok(shutdown.state === 'running' && completed() > before);
    shutdown.force();
    await shutdown.done;
    return Math.max(...delays);
  };

async function timer() {
  const start = performance.now();
  await sleep(50);
  return performance.now() - start - 50;
}

/** Another process sends the signal to this one, and prints when it did. */
async function signal() {
  const script = `const at = process.hrtime.bigint(); process.kill(${process.pid}); console.log(String(at))`;
  const heard = once(process, 'SIGTERM').then(() => process.hrtime.bigint());
  const sender = spawn(process.execPath, ['-e', script], { stdio: ['ignore', 'pipe', 'inherit'] });
  const [sentAt] = await once(sender.stdout, 'data');
  return Number((await heard) - BigInt(sentAt.toString())) / 1e6;
}

const busy = { handler: compute, capacity: 16, concurrency: 1 };
const loads = {
  'instant handlers': { stages: 1, handler: handle, capacity: BOUND, concurrency: 16 },
  '1 busy stage': { stages: 1, ...busy },
  '1,000 busy stages': { stages: 1_000, ...busy },
};
const cases = Object.fromEntries(
  Object.entries(loads).flatMap(([name, load]) => [
    [`a timer, ${name}`, worstUnderLoad(timer, load)],
    [`SIGTERM, ${name}`, worstUnderLoad(signal, load)],
  ]),
);

export default {
  title: `Delay under full load, the worst of ${TRIES}; a busy stage computes for 0.5 ms an item`,
  unit: 'milliseconds',
  rounds: 5,
  cases,
  targets: Object.keys(cases).map((of) => ({ of, atMost: 20 })),
};
