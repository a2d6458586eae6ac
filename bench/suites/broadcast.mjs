import assert from 'node:assert/strict';
import { rxDrain } from '../contenders.mjs';
import { ITEMS, handle } from '../work.mjs';

const stage = (rx, options) => rx.boundedConcatMap(handle, options);

async function twoStages() {
  let copies = 0;
  const count = async () => void copies++;
  const figure = await rxDrain((rx, options) =>
    rx.broadcast(stage(rx, options), rx.boundedConcatMap(count, options)),
  )();
  assert.equal(copies, ITEMS);
  return figure;
}

const nanoseconds = (throughput) => async () => 1_000 / (await throughput());

export default {
  title: 'A broadcast to two stages, beside one stage',
  unit: 'ns per item',
  cases: { 'one stage': nanoseconds(rxDrain(stage)), broadcast: nanoseconds(twoStages) },
  targets: [{ of: 'broadcast', to: 'one stage', atMost: 2.5 }],
};
