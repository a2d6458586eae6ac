// An abort runs user code, which may call `abort` again.
import { NEVER, finalize } from 'rxjs';
import { WorkQueue } from 'rx-drain';
import { forever, record, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();

/** Each starts a consumer that takes one item and keeps it, and has `again` called by the abort. */
const places = {
  "a signal's listener": (queue, again) =>
    record(queue.consume((_, { signal }) => (signal.addEventListener('abort', again), forever()))),
  "a handler's teardown": (queue, again) =>
    record(queue.consume(() => NEVER.pipe(finalize(again)))),
  "a consumer's error callback": (queue, again) =>
    queue.consume(() => NEVER).subscribe({ error: again }),
  "a consumer's teardown": (queue, again) =>
    record(queue.consume(() => NEVER).pipe(finalize(again))),
  'a subscriber of stats$': (queue, again) => {
    record(queue.consume(() => NEVER));
    queue.stats$.subscribe({ complete: again });
  },
  onAbandon: (queue) => record(queue.consume(() => NEVER)),
};

describe.each(Object.keys(places))('abort, called again from %s,', (place) => {
  function setUp(onAbandon) {
    const returned = [];
    let calls = 0;
    const abort = () => {
      calls++;
      const items = queue.abort();
      returned.push(...items.map(({ item }) => item));
    };
    const queue = new WorkQueue({
      capacity: 3,
      onAbandon: place === 'onAbandon' ? (items) => (onAbandon?.(items), abort()) : onAbandon,
    });
    for (const item of 'abc') queue.offer(item);
    async function abortTwice() {
      places[place](queue, abort);
      abort();
      await tick();
      expect(calls).toBeGreaterThan(1);
      // Whatever neither call returned would come out now.
      abort();
      return returned.sort().join('');
    }
    return { queue, abortTwice };
  }

  test('returns each item once', async () => {
    const { queue, abortTwice } = setUp(undefined);
    expect(await abortTwice()).toBe('abc');
    expect(queue.stats()).toMatchObject({ accepted: 3, abandoned: 3, queued: 0, running: 0 });
  });

  test('gives each item to onAbandon once', async () => {
    const given = [];
    const { abortTwice } = setUp((items) => given.push(...items.map(({ item }) => item)));
    expect([await abortTwice(), given.join('')]).toEqual(['abc', 'abc']);
  });

  if (place === 'onAbandon') return;

  test('returns an item that an earlier consumer left once', async () => {
    const { queue, abortTwice } = setUp(undefined);
    record(queue.consume(() => NEVER)).unsubscribe();
    expect(await abortTwice()).toBe('abc');
  });
});
