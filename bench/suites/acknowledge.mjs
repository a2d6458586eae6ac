import assert from 'node:assert/strict';
import { pipe } from 'rxjs';
import { rxDrain } from '../contenders.mjs';
import { ITEMS, handle } from '../work.mjs';

const pass = async (item) => item;
const stages = (rx, options) =>
  pipe(...[pass, pass, handle].map((handler) => rx.boundedConcatMap(handler, options)));

async function acknowledged() {
  let acks = 0;
  const answers = { ack: () => void acks++, nack: assert.fail };
  const figure = await rxDrain((rx, options) => pipe(rx.withAck(answers), stages(rx, options)))();
  assert.equal(acks, ITEMS);
  return figure;
}

export default {
  title: 'Three stages, with and without an acknowledger',
  unit: 'M items/s',
  cases: { plain: rxDrain(stages), withAck: acknowledged },
  targets: [{ of: 'withAck', to: 'plain', atLeast: 0.7 }],
};
