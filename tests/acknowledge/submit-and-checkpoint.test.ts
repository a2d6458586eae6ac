import * as rx from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  boundedBatchMap,
  boundedConcatMap,
  boundedMergeMap,
  broadcast,
  pull,
} from 'rx-drain';
import { follow, forever, record, sleep, taking } from '../../marble-tests/helpers';
import { range } from '../compose/helpers';
import { useStops } from '../defaults/helpers';

const { tick, stop } = useStops();
const boom = new Error('boom');
const failOn = (bad) => async (item) => {
  await sleep(10);
  if (item === bad) throw boom;
  return item;
};

describe('submit', () => {
  test('rejects only the item that has failed', async () => {
    const queue = new WorkQueue();
    const consumer = record(queue.consume(failOn('b')));
    const results = [...'abcd'].map((item) => follow(queue.submit(item)));
    await tick(100);
    expect(results.map(({ state }) => state).join()).toBe('resolved,rejected,resolved,resolved');
    expect(consumer.end).toBeUndefined();
  });

  test("waits for a later stage, and gives its own queue's result or the later failure", async () => {
    const queue = new WorkQueue<string>();
    record(queue.consume((item) => [item.toUpperCase()]).pipe(boundedConcatMap(failOn('B'))));
    const results = [...'ab'].map((item) => follow(queue.submit(item)));
    await tick(9);
    expect(results).toMatchObject([{ state: 'pending' }, { state: 'pending' }]);
    await tick(11);
    expect(results).toMatchObject([{ value: 'A' }, { state: 'rejected' }]);
  });

  test('is answered where a stock operator takes its result', async () => {
    const queue = new WorkQueue();
    const consumer = record(queue.consume(taking(1)).pipe(rx.concatMap(taking(50))));
    const result = follow(queue.submit('a'));
    await tick(1);
    expect([result.value, consumer.end]).toEqual(['a', undefined]);
  });

  test("that is cancelled aborts its children's signals, and removes those that wait", async () => {
    const queue = new WorkQueue();
    const signals = [];
    const write = (_, { signal }) => (signals.push(signal), rx.NEVER);
    record(queue.consume((item) => [item, item]).pipe(boundedConcatMap(write)));
    const controller = new AbortController();
    follow(queue.submit('a', { signal: controller.signal }));
    await tick(1);
    controller.abort();
    await tick(1);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
  });

  test.each([
    [undefined, 'resolved'],
    [100, 'pending'],
  ])('in a batch with a lingerMs of %s is %s at once', async (lingerMs, state) => {
    const queue = new WorkQueue();
    record(queue.consume((item) => [item]).pipe(boundedBatchMap(async () => {}, { lingerMs })));
    const result = follow(queue.submit('a'));
    await tick(1);
    expect(result.state).toBe(state);
  });
});

describe('onCheckpoint', () => {
  test.each([1, 3])('never passes an item with an unwritten part, of %s', async (parts) => {
    const written = [];
    const ahead = [];
    const onCheckpoint = (item) => ahead.push((item + 1) * parts - written.length);
    const result = record(
      pull(range(300)).pipe(
        boundedConcatMap((item) => Array(parts).fill(item), { onCheckpoint }),
        boundedBatchMap((rows) => sleep(5).then(() => written.push(...rows)), { size: 20 }),
      ),
    );
    await tick(1_000);
    expect([result.end, Math.max(...ahead), ahead.at(-1)]).toEqual(['complete', 0, 0]);
  });

  test('stops before an item that fails in a later stage, which fails the stream', async () => {
    const committed = [];
    const onCheckpoint = (item) => committed.push(item);
    const result = record(
      pull(range(5)).pipe(
        boundedConcatMap((item) => [item], { onCheckpoint }),
        boundedConcatMap(failOn(2)),
      ),
    );
    await tick(100);
    expect([committed, result.end]).toEqual([[0, 1], boom]);
  });

  test('passes an item whose later failure its submitter has taken', async () => {
    const committed = [];
    const queue = new WorkQueue();
    const onCheckpoint = (item) => committed.push(item);
    record(queue.consume((item) => [item], { onCheckpoint }).pipe(boundedConcatMap(failOn(1))));
    for (const item of range(3)) follow(queue.submit(item));
    await tick(100);
    expect(committed).toEqual([0, 1, 2]);
  });

  const committing = (onCheckpoint) => {
    const shutdown = new Shutdown();
    const source = rx.concat(rx.from(range(6)), rx.NEVER).pipe(rx.takeUntil(shutdown.requested$));
    record(source.pipe(boundedConcatMap(taking(1), { onCheckpoint })));
    return shutdown;
  };

  test.each([100, 2_000])('is tried again, by the stop after %s ms or before', async (ms) => {
    const committed = [];
    let isDown = false;
    const shutdown = committing((item) => {
      if (isDown) throw boom;
      isDown = committed.push(item) === 2;
    });
    await tick(10);
    isDown = false;
    await tick(ms);
    expect(committed.at(-1)).toBe(ms > 1_000 ? 5 : 1);
    expect([(await stop(shutdown)).drainOk, committed]).toEqual([true, [0, 1, 5]]);
  });

  test.each([() => Promise.reject(boom), forever])(
    'makes the stop unclean if its last call fails or hangs',
    async (onCheckpoint) => {
      const shutdown = committing(onCheckpoint);
      await tick(100);
      expect((await stop(shutdown)).drainOk).toBe(false);
    },
  );
});

describe('a checkpoint after a stage', () => {
  const commitsAfter = (options) => {
    const commits = [];
    const { end } = record(
      pull([1, 2]).pipe(
        boundedMergeMap((item) => item, { name: 'fetch', ...options }),
        boundedConcatMap((item) => item),
        boundedConcatMap(() => {}, { name: 'write', onCheckpoint: (item) => commits.push(item) }),
      ),
    );
    return { commits, end };
  };

  test.each([
    {},
    { concurrency: 1, group: String },
    { concurrency: 1, latestBy: String },
    { concurrency: 1, retry: { attempts: 2, requeue: true } },
  ])('that may reorder items is refused, and commits nothing: %j', (options) => {
    const { commits, end } = commitsAfter(options);
    expect(commits).toEqual([]);
    expect(end.message).toMatch(/"fetch" may reorder .* "write" .* Move it to the first stage/);
  });

  test.each([
    ['gives up on a row', [1], { when: () => false }],
    ['retries a whole batch', [0, 1], {}],
  ])('that %s keeps the order, and is accepted', async (_, indexes, retry) => {
    const handler = (rows, { fail, attempt }) => {
      if (attempt === 1) for (const index of indexes) fail(index, boom);
      return rows;
    };
    const result = record(
      pull([1, 2, 3, 4]).pipe(
        boundedBatchMap(handler, {
          size: 2,
          retry: { attempts: 2, delayMs: 0, ...retry },
          deadLetter() {},
        }),
        boundedConcatMap((item) => item, { onCheckpoint() {} }),
      ),
    );
    await tick(50);
    expect(result).toMatchObject({ values: [1, 2, 3, 4], end: 'complete' });
  });

  test('that retries a row of a batch, or in a branch of a broadcast, is refused', () => {
    const write = () => boundedConcatMap(() => {}, { onCheckpoint() {} });
    const bulk = boundedBatchMap((rows, { fail }) => (fail(0, boom), rows), {
      retry: { attempts: 2 },
    });
    const ends = [
      record(pull([1, 2]).pipe(bulk, write())).end,
      record(
        pull([1, 2]).pipe(boundedMergeMap(rx.of), broadcast(write(), boundedConcatMap(String))),
      ).end,
    ];
    expect(ends.map(String)).toEqual(Array(2).fill(expect.stringContaining('may reorder')));
    expect(ends[0].message).toContain('throw to retry the whole batch');
  });

  test.each([{ ordered: true }, { concurrency: 1 }])(
    'that keeps their order works: %j',
    (options) => {
      expect(commitsAfter(options)).toEqual({ commits: [1, 2], end: 'complete' });
    },
  );
});
