import { WorkQueue } from 'rx-drain';
import { finished, items } from '../work.mjs';

const FLOOD = 100_000;
const QUIET = -1;

/** Gives the most turns that any one group has between the quiet item's `put` and its start. */
const turnsBehind = (groups, capacity) => async () => {
  const group = (item) => (item === QUIET ? item : item % groups);
  const queue = new WorkQueue({ capacity, maxWaiting: FLOOD + 1, group });
  for (const item of items(FLOOD)) void queue.put(item);
  let turns;
  let most;
  const handler = async (item) => {
    await null;
    if (item === QUIET) most = Math.max(...turns);
    else if (turns) turns[group(item)]++;
    if (item !== 100) return;
    turns = Array(groups).fill(0);
    void queue.put(QUIET);
  };
  const consumed = finished(queue.consume(handler));
  await queue.join();
  queue.close();
  await consumed;
  return most;
};

const cases = {
  'one group, in the buffer': turnsBehind(1, FLOOD + 1),
  'one group, among the senders': turnsBehind(1, 16),
  'ten groups, in the buffer': turnsBehind(10, FLOOD + 1),
  'ten groups, among the senders': turnsBehind(10, 16),
};

export default {
  title: "How long a quiet group's item waits behind 100,000 items of others",
  unit: 'turns of each other group',
  rounds: 1,
  cases,
  targets: Object.keys(cases).map((of) => ({ of, atMost: 1 })),
};
