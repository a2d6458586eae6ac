import assert from 'node:assert/strict';
import { identity, pipe, takeUntil } from 'rxjs';
import { Shutdown, boundedConcatMap, boundedMergeMap, pull, withAck } from 'rx-drain';
import { BOUND, finished, items } from '../work.mjs';

const WARM_UP = 1_000_000;
const TOTAL = WARM_UP + 10_000_000;

function heap() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const growth =
  (policy, before = identity) =>
  async () => {
    const shutdown = new Shutdown();
    const marks = [];
    const handle = async (item) => {
      if (item === WARM_UP || item === TOTAL) marks.push(heap());
      if (item === TOTAL) shutdown.request();
    };
    const options = { capacity: BOUND, concurrency: 16, shutdown, ...policy };
    await finished(
      pull(items(Infinity)).pipe(
        takeUntil(shutdown.requested$),
        before,
        boundedMergeMap(handle, options),
      ),
    );
    assert.ok((await shutdown.done).ok);
    return (marks[1] - marks[0]) / 2 ** 20;
  };

const acknowledged = pipe(
  withAck({ ack() {}, nack() {} }),
  boundedConcatMap((item) => [item, -item]),
);

const cases = {
  plain: growth({}),
  'a new key for each item': growth({ key: (item) => item }),
  'withAck and a split': growth({}, acknowledged),
};

export default {
  title: 'Heap growth over 10M items of an endless source, after 1M',
  unit: 'MB',
  rounds: 3,
  cases,
  targets: Object.keys(cases).map((of) => ({ of, atMost: 1 })),
};
