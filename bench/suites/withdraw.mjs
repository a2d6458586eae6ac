// Taking a waiting item out of a backlog must not depend on the backlog's length. The items that go
// are spread evenly through it, and go in a scattered order, so that a search from either end shows.
import assert from 'node:assert/strict';
import { WorkQueue } from 'rx-drain';
import { items } from '../work.mjs';

const TAKEN = 5_000;
/** A prime, so that its multiples visit each of the places once. */
const STRIDE = 1_999;

/**
 * @param send - Sends an item that will go, and returns the function that makes it go.
 */
async function time(count, options, send) {
  const queue = new WorkQueue({ capacity: count, ...options });
  const withdrawals = [];
  for (const item of items(count)) {
    if (item % (count / TAKEN) === 0) withdrawals.push(send(queue, item));
    else queue.offer(item);
  }
  assert.equal(queue.stats().queued, count);
  globalThis.gc();
  const start = performance.now();
  await Promise.all(withdrawals.map((_, n) => withdrawals[(n * STRIDE) % TAKEN]()));
  const elapsed = performance.now() - start;
  assert.equal(queue.stats().dropped, TAKEN);
  return elapsed;
}

const kinds = {
  'submit with a signal': (count) =>
    time(count, {}, (queue, item) => {
      const controller = new AbortController();
      const settled = queue.submit(item, { signal: controller.signal }).catch(() => {});
      return () => (controller.abort('gave up'), settled);
    }),
  submit$: (count) =>
    time(count, {}, (queue, item) => {
      const subscription = queue.submit$(item).subscribe();
      return () => subscription.unsubscribe();
    }),
  latestBy: (count) =>
    time(count, { latestBy: (item) => item }, (queue, item) => {
      queue.offer(item);
      return () => queue.offer(item);
    }),
};

/** Warms up first, or compilation would slow the small run and flatter the ratio. */
const warm = (run, count) => async () => {
  for (let i = 0; i < 5; i++) await run(10_000);
  return run(count);
};

export default {
  title: 'Cancelling or replacing 5,000 items in a backlog of 10,000 and of 1M',
  unit: 'milliseconds',
  cases: Object.fromEntries(
    Object.entries(kinds).flatMap(([kind, run]) => [
      [`${kind}, 10,000`, warm(run, 10_000)],
      [`${kind}, 1M`, warm(run, 1_000_000)],
    ]),
  ),
  targets: Object.keys(kinds).map((kind) => ({
    of: `${kind}, 1M`,
    to: `${kind}, 10,000`,
    atMost: 1.2,
  })),
};
