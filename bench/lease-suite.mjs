// What the suites of the SQLite and PostgreSQL queues share.
import assert from 'node:assert/strict';

export const itemOf = (number) => ({ number, note: 'x'.repeat(100) });

export async function putMany(queue, count, options) {
  for (let done = 0; done < count; done += 10_000) {
    const length = Math.min(count - done, 10_000);
    await Promise.all(Array.from({ length }, (_, i) => queue.put(itemOf(done + i), options)));
  }
}

/** A handler, and the rate from its first call to its last, which leaves out start-up and stop. */
export function meter(count) {
  const seen = new Set();
  let start, finish;
  const rate = new Promise((resolve) => (finish = resolve));
  const handle = async ({ number }) => {
    start ??= performance.now();
    assert.ok(!seen.has(number));
    if (seen.add(number).size === count) finish((count * 1000) / (performance.now() - start));
  };
  return { handle, rate };
}

const TAKEN = 5_000;
const SIZES = [10_000, 1_000_000];
const BACKLOGS = { delayed: { delayMs: 86_400_000 }, 'of one busy key': { key: 'busy' } };

/**
 * The cost of an item that comes after a backlog which cannot be claimed. `start` resolves with the
 * store's `{ url, stop }`, and `withQueue(url, name, work)` lends a queue to `work`.
 */
export function blockedSuite({ backend, start, withQueue }) {
  const labelOf = (size, kind) => `${size.toLocaleString('en')} ${kind}`;
  const each = Object.keys(BACKLOGS).flatMap((kind) => SIZES.map((size) => [size, kind]));
  const measure = (size) => async (queue) => {
    await putMany(queue, TAKEN);
    const { handle, rate } = meter(TAKEN);
    // The key's first item stays busy until the end, and then goes back to the store.
    const handler = (item, { id }) => (id === 'first' ? new Promise(() => {}) : handle(item));
    const subscription = queue.consume(handler, { concurrency: 16 }).subscribe();
    const cost = 1e6 / (await rate);
    await new Promise(setImmediate);
    subscription.unsubscribe();
    await queue.close();
    const { ready, delayed } = await queue.stats();
    assert.equal(ready + delayed, size);
    return cost;
  };
  return {
    title: `Claim, handle and acknowledge on ${backend}, behind items that must wait`,
    unit: 'µs/item',
    optIn: true,
    async setup() {
      const { url, stop } = await start();
      for (const [size, kind] of each) {
        await withQueue(url, labelOf(size, kind), async (queue) => {
          await queue.put(itemOf(-1), { ...BACKLOGS[kind], id: 'first' });
          await putMany(queue, size - 1, BACKLOGS[kind]);
        });
      }
      return { env: { STORE_URL: url }, stop };
    },
    cases: Object.fromEntries(
      each.map(([size, kind]) => {
        const label = labelOf(size, kind);
        return [label, () => withQueue(process.env.STORE_URL, label, measure(size))];
      }),
    ),
    targets: Object.keys(BACKLOGS).map((kind) => ({
      of: labelOf(SIZES[1], kind),
      to: labelOf(SIZES[0], kind),
      atMost: 1.2,
    })),
  };
}
