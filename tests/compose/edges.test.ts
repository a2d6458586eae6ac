import { Readable } from 'node:stream';
import {
  Subject,
  asyncScheduler,
  concat,
  defer,
  map,
  merge,
  observeOn,
  of,
  pipe,
  retry,
  share,
  tap,
  throwError,
  timer,
} from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  boundedConcatMap,
  boundedMergeMap,
  broadcast,
  pull,
  shield,
} from 'rx-drain';
import { record, sleep, taking, useFakeClock } from '../../marble-tests/helpers';
import { range, useWarnings } from './helpers';

const clock = useFakeClock();
const warnings = useWarnings();

const stage = (ms, options = {}) => boundedConcatMap(taking(ms), { capacity: 2, ...options });
const boom = new Error('boom');

describe('a stage behind share', () => {
  test('waits with its first result, once the room for pushed items is full too', async () => {
    const lanes = range(8).map(() => pull(range(5)).pipe(stage(1), share()));
    const result = record(merge(...lanes).pipe(stage(8)));
    await clock.tick(1_000);
    expect(result.end).toBe('complete');
    expect(result.values).toHaveLength(40);
  });

  test('is paced though its results arrive late', async () => {
    const result = record(
      pull(range(60)).pipe(stage(2), share(), observeOn(asyncScheduler), stage(8)),
    );
    await clock.tick(1_000);
    expect(result).toMatchObject({ values: range(60), end: 'complete' });
  });
});

describe('broadcast', () => {
  test('reads no further once an operator before the stage of a branch has thrown', async () => {
    let read = 0;
    const check = map((item: number) => {
      read++;
      if (item === 3) throw boom;
      return item;
    });
    const saved = [];
    const result = record(
      pull(range(100)).pipe(
        broadcast(
          boundedConcatMap((item) => void saved.push(item), { capacity: 4 }),
          pipe(check, stage(50, { capacity: 4 })),
        ),
      ),
    );
    await clock.tick(1_000);
    expect({ end: result.end, read, saved }).toEqual({ end: boom, read: 4, saved: range(4) });
  });

  test('gives pushed items the bound and the advice that one stage gives', async () => {
    const source = new Subject<number>();
    const onDrop = jest.fn();
    const result = record(source.pipe(broadcast(stage(1, { capacity: 10, onDrop }))));
    for (const item of range(50)) source.next(item);
    await clock.tick(100);
    expect(onDrop.mock.calls).toEqual([[11]]);
    expect(result.end.message).toMatch(/Pace the source with pull/);
  });

  test('gives pushed items room of their own beside a paced source', async () => {
    const clicks = timer(3).pipe(map(() => 'click'));
    const result = record(merge(pull(range(10)), clicks).pipe(broadcast(stage(5))));
    await clock.tick(100);
    expect(result.end).toBe('complete');
    expect(result.values).toContain('click');
  });
});

test('a paced source does not overtake a pushed item, to be replaced by it', async () => {
  const pushed = new Subject();
  const emitted = [];
  setTimeout(() => pushed.next('pushed'), 2);
  const result = record(
    merge(pull(['a', 'b', 'c']), pushed).pipe(
      tap((item) => emitted.push(item)),
      boundedConcatMap((item) => of(item), {
        capacity: 1,
        latestBy: () => 0,
        rate: { limit: 1, perMs: 2 },
      }),
    ),
  );
  await clock.tick(20);
  expect(result.values.at(-1)).toBe(emitted.at(-1));
});

test('deadLetter may return a pipeline, while the failed item holds results', async () => {
  const buried = [];
  const result = record(
    pull([1]).pipe(
      boundedConcatMap(
        () =>
          concat(
            of(1, 2, 3, 4),
            throwError(() => boom),
          ),
        {
          capacity: 1,
          deadLetter: (item) =>
            of(item).pipe(boundedConcatMap(async (own) => buried.push(own), { capacity: 1 })),
        },
      ),
      stage(5, { capacity: 1 }),
    ),
  );
  await clock.tick(100);
  expect(result).toMatchObject({ values: [1, 2, 3, 4], end: 'complete' });
  expect(buried).toEqual([1]);
});

test('a pull that a shield subscribes after its handler was stopped fails, and does not hang', async () => {
  const shutdown = new Shutdown({ graceMs: 5, cleanupMs: 1_000 });
  const handler = () => concat(timer(50), pull(range(3))).pipe(shield(shutdown, 'copy'));
  record(of(1).pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
  shutdown.request();
  await clock.tick(2_000);
  expect((await shutdown.done).problems).toContainEqual(
    expect.objectContaining({
      name: 'copy',
      error: expect.objectContaining({ code: 'NO_DEMAND' }),
    }),
  );
  warnings.take();
});

test('what a Node stream had read ahead when it failed reaches onUnsent', async () => {
  const stream = new Readable({ objectMode: true, highWaterMark: 100, read() {} });
  for (const item of range(50)) stream.push(item);
  const unsent = [];
  const result = record(pull(stream, { onUnsent: (item) => unsent.push(item) }).pipe(stage(5)));
  await clock.tick(12);
  stream.destroy(boom);
  await clock.tick(100);
  expect(result.end).toBe(boom);
  expect([...result.values, ...unsent]).toEqual(range(50));
});

test('an item whose trial fails with an error that retry.when rejects is not tried again', async () => {
  const bad = range(12).map((n) => n + 10);
  const buried = [];
  const result = record(
    pull(range(40)).pipe(
      boundedMergeMap((item) => (bad.includes(item) ? throwError(() => boom) : of(item)), {
        capacity: 4,
        concurrency: 2,
        retry: { attempts: 4, when: () => false },
        breaker: { failures: 3, openMs: 10 },
        deadLetter: (item) => void buried.push(item),
      }),
    ),
  );
  await clock.tick(1_000);
  expect(result.end).toBe('complete');
  expect(buried).toEqual(bad);
});

describe('onCheckpoint', () => {
  function store(msOf) {
    const log = { saved: [], active: 0, most: 0 };
    const onCheckpoint = async (item) => {
      log.most = Math.max(log.most, ++log.active);
      await sleep(msOf(item));
      log.active--;
      log.saved.push(item);
    };
    return { log, onCheckpoint };
  }
  const sorted = (items) => items.toSorted((a, b) => a - b);

  test('commits in order when its stage is subscribed again', async () => {
    const { log, onCheckpoint } = store((item) => (item === 0 ? 60 : 2));
    let next = 0;
    const handler = async (item) => {
      await sleep(1);
      if (item !== 3 || next === 3) return;
      next = 3;
      throw boom;
    };
    const result = record(
      defer(() => pull(range(8).slice(next))).pipe(
        boundedConcatMap(handler, { capacity: 2, onCheckpoint }),
        retry(1),
      ),
    );
    await clock.tick(200);
    expect(result.end).toBe('complete');
    expect(log).toMatchObject({ saved: [0, 2, 7], most: 1 });
  });

  test('lets a consumer retire beside a busy one, and takes turns with that', async () => {
    const { log, onCheckpoint } = store((item) => 10 + ((item * 7) % 20));
    const queue = new WorkQueue<number>({ capacity: 8 });
    record(queue.feed(range(1_000)));
    record(queue.consume(taking(1), { onCheckpoint }));
    const retired = record(queue.consume(taking(1), { onCheckpoint, until: timer(50) }));
    await clock.tick(200);
    expect(retired.end).toBe('complete');
    expect(log).toMatchObject({ saved: sorted(log.saved), most: 1 });
    queue.abort();
  });
});
